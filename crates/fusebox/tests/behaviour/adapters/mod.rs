#[cfg(feature = "reqwest")]
mod reqwest;
#[cfg(feature = "stream")]
mod stream;
#[cfg(all(feature = "tonic", feature = "tower"))]
mod tonic;
#[cfg(feature = "tower")]
mod tower;

#[cfg(any(feature = "reqwest", feature = "tower"))]
async fn serve(app: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}
