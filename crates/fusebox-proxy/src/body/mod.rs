//! Request bodies that can be sent again, and the body that a client gets.

mod alarm;
mod grpc_framing;
mod request;
mod response;
mod upload;

pub(crate) use alarm::Alarm;
pub use request::RequestBody;
pub(crate) use request::{ClientBody, ClientBodyOptions};
pub(crate) use response::NextFrame;
pub use response::ProxyBody;
pub(crate) use upload::{SLOW_CLIENT_WAIT, Side, Upload};
