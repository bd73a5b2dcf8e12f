//! `#[async_trait]` rewrites a method before this macro sees it, to a plain function that ends in
//! `Box::pin(async move { …; let __self = self; let __ret: R = { body }; __ret })`.

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use syn::{Block, Expr, Pat, Stmt, Type};

/// The return type and the body, as the user wrote them.
pub(crate) fn original_body(block: &mut Block) -> Option<(&Type, &mut Expr)> {
    let Stmt::Expr(Expr::Call(boxing), None) = block.stmts.last_mut()? else {
        return None;
    };
    let Expr::Async(future) = boxing.args.first_mut()? else {
        return None;
    };
    future.block.stmts.iter_mut().find_map(|statement| {
        let Stmt::Local(local) = statement else {
            return None;
        };
        let Pat::Type(typed) = &local.pat else {
            return None;
        };
        let is_the_result = matches!(&*typed.pat, Pat::Ident(name) if name.ident == "__ret");
        is_the_result.then_some((&*typed.ty, &mut *local.init.as_mut()?.expr))
    })
}

/// Gives `self` the name that it has in that body. As the start of a path it keeps its own.
pub(crate) fn with_renamed_self(tokens: TokenStream) -> TokenStream {
    let mut tokens = tokens.into_iter().peekable();
    std::iter::from_fn(|| {
        let token = tokens.next()?;
        let starts_a_path =
            matches!(tokens.peek(), Some(TokenTree::Punct(next)) if next.as_char() == ':');
        Some(match token {
            TokenTree::Ident(name) if name == "self" && !starts_a_path => {
                Ident::new("__self", name.span()).into()
            }
            TokenTree::Group(group) => {
                let mut renamed = Group::new(group.delimiter(), with_renamed_self(group.stream()));
                renamed.set_span(group.span());
                renamed.into()
            }
            other => other,
        })
    })
    .collect()
}
