//! The attribute behind `#[tickwire_sim::test]`. Use it through that crate.

#![forbid(unsafe_code)]

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Error, ItemFn, MetaNameValue, ReturnType, Token};

/// Makes a test that runs its function in the simulator, once for each of many seeds.
///
/// The function takes `&Sim` or nothing, and returns `tickwire::Result<()>` or nothing. Each
/// `name = value` argument calls the `Simulation` method of that name, as in
/// `#[tickwire_sim::test(seeds = 1000, stack_size = 8 << 20)]`.
#[proc_macro_attribute]
pub fn test(
    settings: proc_macro::TokenStream,
    function: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(settings.into(), function.into()).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(settings: TokenStream, function: TokenStream) -> syn::Result<TokenStream> {
    let settings = Punctuated::<MetaNameValue, Token![,]>::parse_terminated.parse2(settings)?;
    let ItemFn { attrs, vis, sig, block } = syn::parse2(function)?;
    if let Some(keyword) = sig.asyncness {
        let message = "a simulation test is a plain function: it runs on a thread that may block";
        return Err(Error::new_spanned(keyword, message));
    }
    let name = &sig.ident;
    let call = match sig.inputs.len() {
        0 => quote!(#name()),
        1 => quote!(#name(_sim)),
        _ => return Err(Error::new_spanned(&sig.inputs, "expected `sim: &Sim`, or no argument")),
    };
    let body = match sig.output {
        ReturnType::Default => quote!({ #call; ::core::result::Result::Ok(()) }),
        ReturnType::Type(..) => call,
    };
    let settings = settings.iter().map(|MetaNameValue { path, value, .. }| quote!(.#path(#value)));
    Ok(quote! {
        #[::core::prelude::v1::test]
        #(#attrs)*
        #vis fn #name() {
            #sig #block
            ::tickwire_sim::Simulation::new(|_sim| #body)
                #(#settings)*
                .test(::tickwire_sim::test_name!(#name));
        }
    })
}
