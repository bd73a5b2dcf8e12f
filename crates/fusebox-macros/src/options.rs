use proc_macro2::Span;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, LitStr, Path, Token};

/// The stages among the fields of `fusebox::Names`, which a procedural macro cannot import.
const POLICIES: [&str; 5] = [
    "retry",
    "breaker",
    "rate_limiter",
    "time_limiter",
    "bulkhead",
];

/// What is between the attribute's brackets.
#[derive(Default)]
pub(crate) struct Options {
    /// `name` and the policies, each with the name that it was given.
    pub(crate) names: Vec<(Ident, LitStr)>,
    pub(crate) pipeline: Option<Expr>,
    pub(crate) fallback: Option<Path>,
    pub(crate) judge: Option<Expr>,
}

impl Options {
    pub(crate) fn may_retry(&self) -> bool {
        self.pipeline.is_some()
            || self
                .names
                .iter()
                .any(|(key, _)| key == "name" || key == "retry")
    }
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let mut options = Self::default();
        let mut seen = Vec::new();
        while !input.is_empty() {
            let key: Ident = input.parse().map_err(|error| {
                Error::new(
                    error.span(),
                    "expected an option, such as `name = \"inventory\"`",
                )
            })?;
            if seen.contains(&key) {
                return Err(Error::new(key.span(), format!("`{key}` is given twice")));
            }
            input.parse::<Token![=]>()?;
            match key.to_string().as_str() {
                "pipeline" => options.pipeline = Some(input.parse()?),
                "judge" => options.judge = Some(input.parse()?),
                "fallback" if input.peek(LitStr) => {
                    return Err(input.error("name the fallback function without quotes"));
                }
                "fallback" => options.fallback = Some(input.parse()?),
                name if name == "name" || POLICIES.contains(&name) => {
                    options.names.push((key.clone(), input.parse()?));
                }
                _ => {
                    let policies = POLICIES.join("`, `");
                    let known = format!("`name`, `{policies}`, `pipeline`, `judge` or `fallback`");
                    return Err(Error::new(
                        key.span(),
                        format!("unknown option `{key}`; expected {known}"),
                    ));
                }
            }
            seen.push(key);
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        match (options.names.first(), &options.pipeline) {
            (Some((key, _)), Some(_)) => Err(Error::new(
                key.span(),
                "give either names or a `pipeline`, not both",
            )),
            (None, None) => Err(Error::new(
                Span::call_site(),
                "say what guards it: `name = \"inventory\"`, `breaker = \"inventory\"` or `pipeline = self.pipeline`",
            )),
            _ => Ok(options),
        }
    }
}
