//! The shared HTTP client as rig's.

use bytes::Bytes;
use futures::TryStreamExt;
use http::{Request, Response};
use rig_core::http_client::{Error, HttpClientExt, RequestBody, ResponseBody};

#[derive(Clone)]
pub struct Streams(pub reqwest::Client);

impl Streams {
    fn convert(request: Request<RequestBody>) -> Result<reqwest::Request, Error> {
        let (head, RequestBody::Bytes(body)) = request.into_parts() else {
            return Err(Error::permanent("no model's API takes a form"));
        };
        // The body is kept until the reply starts, and its buffer may have twice its size.
        Request::from_parts(head, Bytes::copy_from_slice(&body)).try_into().map_err(Error::permanent)
    }
}

impl HttpClientExt for Streams {
    fn send(
        &self,
        request: Request<RequestBody>,
    ) -> impl Future<Output = Result<Response<ResponseBody>, Error>> + Send + 'static {
        let sent = Self::convert(request).map(|request| Box::pin(self.0.execute(request)));
        async move {
            let mut reply = sent?.await.map_err(Error::transient)?;
            let (status, headers) = (reply.status(), std::mem::take(reply.headers_mut()));
            let mut response = Response::new(ResponseBody::stream(reply.bytes_stream().map_err(Error::transient)));
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok(response)
        }
    }
}
