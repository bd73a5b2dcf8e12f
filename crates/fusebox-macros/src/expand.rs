//! The attempt loop is written out in the function itself. No closure could lend `&mut self` to one
//! future after another and still be `Send`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ItemFn, Pat, Path, ReturnType, Signature, Type};

use crate::async_trait;
use crate::options::Options;

/// The code that one attempt runs.
struct Body {
    code: TokenStream,
    returned: TokenStream,
    is_async: bool,
}

pub(crate) fn expand(options: &Options, mut function: ItemFn) -> syn::Result<TokenStream> {
    let sig = function.sig.clone();
    if let Some((returned, code)) = async_trait::original_body(&mut function.block) {
        let body = Body {
            code: code.to_token_stream(),
            returned: returned.to_token_stream(),
            is_async: true,
        };
        *code = syn::parse2(async_trait::with_renamed_self(guarded(
            options, &sig, &body,
        )?))?;
        return Ok(function.into_token_stream());
    }
    let ReturnType::Type(_, returned) = &sig.output else {
        return Err(Error::new(
            sig.ident.span(),
            "a guarded function must return a `Result`",
        ));
    };
    let body = Body {
        code: function.block.to_token_stream(),
        returned: returned.to_token_stream(),
        is_async: sig.asyncness.is_some(),
    };
    let ItemFn { attrs, vis, .. } = &function;
    let block = guarded(options, &sig, &body)?;
    Ok(quote!(#(#attrs)* #vis #sig #block))
}

/// A block that takes `body` through the pipeline.
fn guarded(
    options: &Options,
    sig: &Signature,
    Body {
        code,
        returned,
        is_async,
    }: &Body,
) -> syn::Result<TokenStream> {
    refuse_arguments_that_change(options, sig)?;
    let [pipeline, run, attempt, result, error] = ["pipeline", "run", "attempt", "result", "error"]
        .map(|name| Ident::new(name, Span::mixed_site()));
    let flatten = quote_spanned!(returned.span()=> ::fusebox::__macro::flatten);
    // An annotation cannot hold `impl Trait`, and the body must then do without one.
    let returned = if holds(returned.clone(), "impl") {
        quote!(_)
    } else {
        returned.clone()
    };
    let (admit, make_attempt) = if *is_async {
        let future = quote!(async { ::fusebox::__macro::returns::<#returned>(#code) });
        (
            quote!(#run.admit().await),
            quote!(#run.attempt(::core::pin::pin!(#future)).await),
        )
    } else {
        (
            quote!(#run.admit_blocking()),
            quote!(#run.attempt_blocking(|| -> #returned #code)),
        )
    };
    let judge = options
        .judge
        .as_ref()
        .map_or(quote!(::fusebox::Outcome::of), ToTokens::to_token_stream);
    // With no way round the loop, the body is free to consume its arguments.
    let conclude = if options.may_retry() {
        quote!(if let ::core::option::Option::Some(#result) = #run.conclude(#attempt, #judge) { break #result; })
    } else {
        quote!(break #run.conclude_last(#attempt, #judge);)
    };
    let find_pipeline = find_pipeline(options, sig, &flatten);
    let on_error = if let Some(fallback) = &options.fallback {
        let wait = is_async.then(|| quote_spanned!(fallback.span()=> .await));
        let call = call_fallback(fallback, sig, &error)?;
        quote!(#call #wait)
    } else {
        quote!(::core::result::Result::Err(#flatten(#error)))
    };
    Ok(quote! {{
        let #result = {
            let #pipeline: &::fusebox::Pipeline = #find_pipeline;
            let mut #run = #pipeline.start();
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
    }})
}

/// A body that drains a `mut` list and fails would be retried with an empty one, and succeed.
fn refuse_arguments_that_change(options: &Options, sig: &Signature) -> syn::Result<()> {
    let changes = |argument: &&FnArg| matches!(argument, FnArg::Typed(typed) if holds(typed.pat.to_token_stream(), "mut"));
    match sig
        .inputs
        .iter()
        .find(changes)
        .filter(|_| options.may_retry() || options.fallback.is_some())
    {
        Some(argument) => Err(Error::new_spanned(
            argument,
            "a retry or the fallback would get this argument as the last attempt left it; drop `mut`, and change a clone in the body",
        )),
        None => Ok(()),
    }
}

/// An expression that borrows the pipeline.
fn find_pipeline(options: &Options, sig: &Signature, flatten: &TokenStream) -> TokenStream {
    if let Some(pipeline) = &options.pipeline {
        return if sig.inputs.iter().any(may_own_the_pipeline) {
            quote_spanned!(pipeline.span()=> &::fusebox::Pipeline::clone(&#pipeline))
        } else {
            quote_spanned!(pipeline.span()=> &#pipeline)
        };
    }
    let names = options
        .names
        .iter()
        .map(|(key, name)| quote!(#key: ::core::option::Option::Some(#name)));
    // A name that is unknown is an error even with a fallback, which would hide the mistake.
    quote! {{
        static SITE: ::fusebox::__macro::Site = ::fusebox::__macro::Site::new();
        match SITE.resolve(&::fusebox::Names { #(#names,)* ..::fusebox::Names::NONE }) {
            ::core::result::Result::Ok(pipeline) => pipeline,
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
        FnArg::Typed(typed) => {
            matches!(&*typed.ty, Type::Reference(reference) if reference.mutability.is_some())
        }
    }
}

fn holds(tokens: TokenStream, keyword: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == keyword,
        TokenTree::Group(group) => holds(group.stream(), keyword),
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
    Ok(quote_spanned!(fallback.span()=> #owner #fallback(#(#arguments,)* #error)))
}
