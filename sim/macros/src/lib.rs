//! The attribute behind `#[tickwire_sim::test]`. Use it through that crate.

#![forbid(unsafe_code)]

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Error, Expr, FnArg, ItemFn, MetaNameValue, ReturnType, Token, Type};

/// Makes a test that runs its function in the simulator, once for each of many seeds.
///
/// The function takes `&Sim` or nothing, and returns `tickwire::Result<()>` or nothing. Each
/// `name = value` argument calls the `Simulation` method of that name, as in
/// `#[tickwire_sim::test(seeds = 1000, stack_size = 8 << 20)]`.
///
/// With the feature `proptest`, further arguments are generated for each seed, and shrink together
/// with the faults. Each comes from its `#[strategy(...)]`, or else is any value of its type.
#[proc_macro_attribute]
pub fn test(
    settings: proc_macro::TokenStream,
    function: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(settings.into(), function.into()).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(settings: TokenStream, function: TokenStream) -> syn::Result<TokenStream> {
    let settings = Punctuated::<MetaNameValue, Token![,]>::parse_terminated.parse2(settings)?;
    let ItemFn { attrs, vis, mut sig, block } = syn::parse2(function)?;
    if let Some(keyword) = sig.asyncness {
        let message = "a simulation test is a plain function: it runs on a thread that may block";
        return Err(Error::new_spanned(keyword, message));
    }
    let arguments = sig.inputs.iter_mut().map(argument).collect::<syn::Result<Vec<_>>>()?;
    let name = &sig.ident;
    let call = quote!(#name(#(#arguments),*));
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

/// What the test is given for a parameter, whose `#[strategy]` this takes off.
fn argument(parameter: &mut FnArg) -> syn::Result<TokenStream> {
    let FnArg::Typed(parameter) = parameter else {
        return Err(Error::new_spanned(parameter, "expected `sim: &Sim`, or a generated input"));
    };
    let strategy =
        parameter.attrs.extract_if(.., |attribute| attribute.path().is_ident("strategy")).last();
    let strategy = strategy.map(|attribute| attribute.parse_args::<Expr>()).transpose()?;
    let (name, kind) = (parameter.pat.to_token_stream().to_string(), &parameter.ty);
    let name = name.trim_start_matches("mut ");
    Ok(match (strategy, &**kind) {
        (Some(strategy), _) => quote!(::tickwire_sim::draw!(_sim, #name, #strategy)),
        (None, Type::Reference(_)) => quote!(_sim),
        (None, _) => quote!(
            ::tickwire_sim::draw!(_sim, #name, ::tickwire_sim::proptest::arbitrary::any::<#kind>())
        ),
    })
}
