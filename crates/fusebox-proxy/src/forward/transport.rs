use bytes::Bytes;
use fusebox_upstream::{
    Client, PooledConnection, ResponseBody, ReusePolicy, SendError, UpstreamError,
};
use http::{Request, Response};
use http_body::Body;

use crate::body::RequestBody;

/// Sends one attempt to one upstream. The proxy uses its HTTP client; another transport can inject
/// faults, or simulate the upstream with no socket.
pub trait Transport: Send + Sync + 'static {
    /// A connection that is ready for one request.
    type Connection: Send;
    /// The body of a response.
    type Body: Body<Data = Bytes, Error = UpstreamError> + Send + Unpin + 'static;

    /// Gets a connection. Until it has one, the upstream cannot have seen the request.
    fn connect(
        &self,
        reuse: ReusePolicy,
    ) -> impl Future<Output = Result<Self::Connection, UpstreamError>> + Send;

    /// Sends `request`, and waits for the response's headers. It must drop the request's body once
    /// it has sent all of it, since the upstream is timed from then.
    fn send(
        &self,
        connection: Self::Connection,
        request: Request<RequestBody>,
    ) -> impl Future<Output = Result<Response<Self::Body>, SendError<RequestBody>>> + Send;

    /// Sends the rest of a request's body after an early response, whether or not `body` is read.
    fn finish_upload(_body: &mut Self::Body) -> impl Future<Output = ()> + Send + use<Self> {
        async {}
    }
}

impl Transport for Client<RequestBody> {
    type Connection = PooledConnection<RequestBody>;
    type Body = ResponseBody<RequestBody>;

    fn connect(
        &self,
        reuse: ReusePolicy,
    ) -> impl Future<Output = Result<Self::Connection, UpstreamError>> + Send {
        self.connection(reuse)
    }

    fn send(
        &self,
        connection: Self::Connection,
        request: Request<RequestBody>,
    ) -> impl Future<Output = Result<Response<Self::Body>, SendError<RequestBody>>> + Send {
        connection.send(request)
    }

    fn finish_upload(body: &mut Self::Body) -> impl Future<Output = ()> + Send + use<> {
        body.finish_upload()
    }
}
