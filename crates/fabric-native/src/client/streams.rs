//! The shared HTTP client as rig's.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::TryStreamExt;
use http::uri::Scheme;
use http::{Request, Response};
use http_body_util::Full;
use reqwest::Body;
use rig_core::http_client::{Error, HttpClientExt, RequestBody, ResponseBody};

/// Whether a server has redirected a request whose body was not kept.
static HAS_REDIRECTED: AtomicBool = AtomicBool::new(false);

/// The request has to be made again, and its redirect is then followed.
#[derive(Debug)]
pub struct Redirected;

impl std::fmt::Display for Redirected {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("the request was redirected")
    }
}

impl std::error::Error for Redirected {}

#[derive(Clone)]
pub struct Streams(pub reqwest::Client);

impl Streams {
    fn convert(request: Request<RequestBody>, keeps_body: bool) -> Result<reqwest::Request, Error> {
        let (head, RequestBody::Bytes(body)) = request.into_parts() else {
            return Err(Error::permanent("no model's API takes a form"));
        };
        // rig's buffer may have twice the body's size, and a connection may be long in coming.
        let body = Bytes::copy_from_slice(&body);
        let body = if keeps_body { body.into() } else { Body::wrap(Full::new(body)) };
        Request::from_parts(head, body).try_into().map_err(Error::permanent)
    }
}

impl HttpClientExt for Streams {
    fn send(
        &self,
        request: Request<RequestBody>,
    ) -> impl Future<Output = Result<Response<ResponseBody>, Error>> + Send + 'static {
        // reqwest keeps a body until the reply starts, for a redirect or a stream that HTTP/2 refuses. A local server
        // queues requests, so that would be a second copy of every waiting agent's context.
        let keeps_body = request.uri().scheme() != Some(&Scheme::HTTP) || HAS_REDIRECTED.load(Ordering::Relaxed);
        let sent = Self::convert(request, keeps_body).map(|request| Box::pin(self.0.execute(request)));
        async move {
            let mut reply = sent?.await.map_err(Error::transient)?;
            let (status, headers) = (reply.status(), std::mem::take(reply.headers_mut()));
            if status.is_redirection() && !keeps_body {
                HAS_REDIRECTED.store(true, Ordering::Relaxed);
                return Err(Error::permanent(Redirected));
            }
            let mut response = Response::new(ResponseBody::stream(reply.bytes_stream().map_err(Error::transient)));
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok(response)
        }
    }
}
