//! The shared HTTP client as rig's. rig's own adapter holds 5 kB more for each request that waits.

use bytes::Bytes;
use futures::TryStreamExt;
use http::{Request, Response};
use rig_core::http_client::{BoxedStream, Error, HttpClientExt, LazyBody, MultipartForm, Result, StreamingResponse};

#[derive(Clone)]
pub struct Streams(pub reqwest::Client);

impl HttpClientExt for Streams {
    fn send_streaming(&self, request: Request<Bytes>) -> impl Future<Output = Result<StreamingResponse>> + Send {
        // The body is kept until the reply starts, and its buffer may have twice its size.
        let request = request.map(|body| Bytes::copy_from_slice(&body));
        let sent = reqwest::Request::try_from(request).map(|request| Box::pin(self.0.execute(request)));
        async move {
            let mut reply = sent.map_err(Error::permanent)?.await.map_err(Error::transient)?;
            let (status, headers) = (reply.status(), std::mem::take(reply.headers_mut()));
            let mut response = Response::new(Box::pin(reply.bytes_stream().map_err(Error::transient)) as BoxedStream);
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok(response)
        }
    }

    fn send(&self, _: Request<Bytes>) -> impl Future<Output = Result<Response<LazyBody>>> + Send + 'static {
        std::future::ready(Err(Error::permanent("every reply is streamed")))
    }

    fn send_multipart(
        &self,
        _: Request<MultipartForm>,
    ) -> impl Future<Output = Result<Response<LazyBody>>> + Send + 'static {
        self.send(Request::default())
    }
}
