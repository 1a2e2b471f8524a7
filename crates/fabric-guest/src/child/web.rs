//! The parts of `URL`, `TextEncoder` and `TextDecoder` that libraries already do.

use rquickjs::{Ctx, Function, Object, Result, TypedArray};
use url::{Url, form_urlencoded, quirks};

/// The `Web` type of `core.js`.
pub fn natives(ctx: Ctx<'_>) -> Result<Object<'_>> {
    let web = Object::new(ctx.clone())?;
    web.set("parseUrl", Function::new(ctx.clone(), parse_url)?)?;
    web.set("urlPart", Function::new(ctx.clone(), url_part)?)?;
    web.set("withUrlPart", Function::new(ctx.clone(), with_url_part)?)?;
    web.set("parseQuery", Function::new(ctx.clone(), parse_query)?)?;
    web.set("formatQuery", Function::new(ctx.clone(), format_query)?)?;
    web.set("encodeUtf8", Function::new(ctx.clone(), encode_utf8)?)?;
    web.set("decodeUtf8", Function::new(ctx, decode_utf8)?)?;
    Ok(web)
}

fn parse_url(input: String, base: Option<String>) -> Option<String> {
    let base = base.map(|base| Url::parse(&base)).transpose().ok()?;
    Url::options().base_url(base.as_ref()).parse(&input).ok().map(Into::into)
}

fn url_part(href: String, part: String) -> Option<String> {
    let url = Url::parse(&href).ok()?;
    let text = match part.as_str() {
        "origin" => &quirks::origin(&url),
        "protocol" => quirks::protocol(&url),
        "username" => quirks::username(&url),
        "password" => quirks::password(&url),
        "host" => quirks::host(&url),
        "hostname" => quirks::hostname(&url),
        "port" => quirks::port(&url),
        "pathname" => quirks::pathname(&url),
        "search" => quirks::search(&url),
        "hash" => quirks::hash(&url),
        _ => return None,
    };
    Some(text.into())
}

/// As on the web, a value that does not fit is ignored.
fn with_url_part(href: String, part: String, value: String) -> Option<String> {
    let mut url = Url::parse(&href).ok()?;
    match part.as_str() {
        "protocol" => _ = quirks::set_protocol(&mut url, &value),
        "username" => _ = quirks::set_username(&mut url, &value),
        "password" => _ = quirks::set_password(&mut url, &value),
        "host" => _ = quirks::set_host(&mut url, &value),
        "hostname" => _ = quirks::set_hostname(&mut url, &value),
        "port" => _ = quirks::set_port(&mut url, &value),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => {}
    }
    Some(url.into())
}

fn parse_query(query: String) -> Vec<Vec<String>> {
    form_urlencoded::parse(query.as_bytes()).map(|(key, value)| vec![key.into(), value.into()]).collect()
}

fn format_query(pairs: Vec<Vec<String>>) -> String {
    let pairs = pairs.iter().filter_map(|pair| pair.first().zip(pair.get(1)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

fn encode_utf8(ctx: Ctx<'_>, text: String) -> Result<TypedArray<'_, u8>> {
    // A copy, which counts towards the memory limit.
    TypedArray::new_copy(ctx, text)
}

fn decode_utf8(bytes: TypedArray<'_, u8>, fatal: bool) -> Option<String> {
    // SAFETY: no JavaScript runs while the bytes are borrowed, so nothing can change or detach them.
    let bytes = bytes.as_raw().map_or(&[][..], |bytes| unsafe { bytes.as_ref() });
    if fatal { str::from_utf8(bytes).ok().map(Into::into) } else { Some(String::from_utf8_lossy(bytes).into()) }
}
