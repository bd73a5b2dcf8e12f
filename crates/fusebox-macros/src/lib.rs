//! The attribute macro of the `fusebox` crate, which exports and documents it.

mod async_trait;
mod expand;
mod options;

use proc_macro::TokenStream;
use quote::quote;

/// Guards a function or a method, blocking or `async`, that returns a `Result`.
#[proc_macro_attribute]
pub fn guard(options: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    let expanded = syn::parse(options)
        .and_then(|options| expand::expand(&options, syn::parse2(item.clone())?));
    let expanded = expanded.unwrap_or_else(|error| {
        // The item stays, so that its callers do not bury the error under their own.
        let error = error.into_compile_error();
        quote!(#error #item)
    });
    expanded.into()
}
