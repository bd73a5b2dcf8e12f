//! The attempt loop is written out in the function itself. No closure could lend `&mut self` to one
//! future after another and still be `Send`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ItemFn, Pat, Path, ReturnType, Signature, Type};

use crate::options::Options;

pub(crate) fn expand(options: &Options, function: ItemFn) -> syn::Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block, .. } = function;
    let ReturnType::Type(_, returned) = &sig.output else {
        return Err(Error::new(sig.ident.span(), "a guarded function must return a `Result`"));
    };
    let [run, attempt, result] =
        ["run", "attempt", "result"].map(|it| Ident::new(it, Span::mixed_site()));
    // An annotation cannot hold `impl Trait`, and the body must then do without one.
    let returned = match &**returned {
        opaque if holds(opaque.to_token_stream(), "impl") => quote_spanned!(opaque.span()=> _),
        named => named.to_token_stream(),
    };
    let (admit, make_attempt) = if sig.asyncness.is_some() {
        let body = quote!(async { ::fusebox::__macro::returns::<#returned>(#block) });
        (quote!(#run.admit().await), quote!(#run.attempt(::core::pin::pin!(#body)).await))
    } else {
        (quote!(#run.admit_blocking()), quote!(#run.attempt_blocking(|| -> #returned #block)))
    };
    let judge =
        options.judge.as_ref().map_or(quote!(::fusebox::Outcome::of), ToTokens::to_token_stream);
    // With no way round the loop, the body is free to consume its arguments.
    let conclude = if options.may_retry() {
        quote!(if let ::core::option::Option::Some(#result) = #run.conclude(#attempt, #judge) { break #result; })
    } else {
        quote!(break #run.conclude_last(#attempt, #judge);)
    };
    let flatten = quote_spanned!(returned.span()=> ::fusebox::__macro::flatten);
    let start = start(options, &sig, &flatten);
    let error = Ident::new("error", Span::mixed_site());
    let on_error = if let Some(fallback) = &options.fallback {
        call_fallback(fallback, &sig, &error)?
    } else {
        quote!(::core::result::Result::Err(#flatten(#error)))
    };
    Ok(quote! {
        #(#attrs)*
        #vis #sig {
            let #result = {
                let mut #run = #start;
                #[allow(clippy::never_loop, clippy::diverging_sub_expression, unreachable_code, unused_braces)]
                loop {
                    if let ::core::result::Result::Err(#error) = #admit {
                        break ::core::result::Result::Err(#error.widen());
                    }
                    let #attempt = #make_attempt;
                    #conclude
                }
            };
            match #result {
                ::core::result::Result::Ok(#result) => ::core::result::Result::Ok(#result),
                ::core::result::Result::Err(#error) => #on_error,
            }
        }
    })
}

/// The expression that starts a run.
fn start(options: &Options, sig: &Signature, flatten: &TokenStream) -> TokenStream {
    if let Some(pipeline) = &options.pipeline {
        return if sig.inputs.iter().any(may_own_the_pipeline) {
            quote_spanned!(pipeline.span()=> ::fusebox::Pipeline::clone(&#pipeline).start_owned())
        } else {
            quote_spanned!(pipeline.span()=> ::fusebox::Pipeline::start(&#pipeline))
        };
    }
    let names =
        options.names.iter().map(|(key, name)| quote!(#key: ::core::option::Option::Some(#name)));
    // A name that is unknown is an error even with a fallback, which would hide the mistake.
    quote! {{
        static SITE: ::fusebox::__macro::Site = ::fusebox::__macro::Site::new();
        match SITE.resolve(&::fusebox::Names { #(#names,)* ..::fusebox::Names::NONE }) {
            ::core::result::Result::Ok(pipeline) => pipeline.start(),
            ::core::result::Result::Err(error) => return ::core::result::Result::Err(#flatten(error.widen())),
        }
    }}
}

/// Whether the body may need this argument all to itself, so that a pipeline in it cannot be
/// borrowed meanwhile.
fn may_own_the_pipeline(argument: &FnArg) -> bool {
    match argument {
        FnArg::Receiver(receiver) => {
            let tokens = receiver.to_token_stream();
            holds(tokens.clone(), "mut") || !tokens.to_string().starts_with('&')
        }
        FnArg::Typed(typed) => matches!(&*typed.ty, Type::Reference(it) if it.mutability.is_some()),
    }
}

fn holds(tokens: TokenStream, keyword: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        proc_macro2::TokenTree::Ident(ident) => ident == keyword,
        proc_macro2::TokenTree::Group(group) => holds(group.stream(), keyword),
        _ => false,
    })
}

/// The fallback takes the function's own arguments, and then the error.
fn call_fallback(fallback: &Path, sig: &Signature, error: &Ident) -> syn::Result<TokenStream> {
    let mut arguments = Vec::new();
    for argument in &sig.inputs {
        arguments.push(match argument {
            FnArg::Receiver(receiver) => receiver.self_token.to_token_stream(),
            FnArg::Typed(typed) => match &*typed.pat {
                Pat::Ident(name) => name.ident.to_token_stream(),
                other => {
                    return Err(Error::new(
                        other.span(),
                        "give this argument a name, so that the fallback can have it",
                    ));
                }
            },
        });
    }
    let is_method = sig.receiver().is_some() && fallback.get_ident().is_some();
    let owner = is_method.then(|| quote!(Self::));
    let wait = sig.asyncness.map(|_| quote_spanned!(fallback.span()=> .await));
    Ok(quote_spanned!(fallback.span()=> #owner #fallback(#(#arguments,)* #error) #wait))
}
