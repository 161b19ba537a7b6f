use actix_web::{App, HttpServer, dev::Server, web};
use ringlimit::{Quota, http::actix::KeyedMiddleware};
use std::{io, net::TcpListener};

pub fn server(listener: TcpListener) -> io::Result<Server> {
    // Both are made once, outside the closure, so that all workers share their counts.
    let by_address = KeyedMiddleware::per_ip(Quota::per_minute(1).burst(5));
    let by_user = KeyedMiddleware::per_header(Quota::per_hour(3), "x-user");
    let app = move || {
        let login = web::resource("/login").post(async || "welcome\n");
        let export = web::resource("/export").get(async || "your data\n");
        App::new()
            .service(login.wrap(by_address.clone()))
            .service(export.wrap(by_user.clone()))
    };
    Ok(HttpServer::new(app).workers(4).listen(listener)?.run())
}
