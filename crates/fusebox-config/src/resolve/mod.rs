//! Typed values to settings: inheritance, defaults, and the checks that span several keys.

mod breaker;
mod inherit;
mod route;

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;

use self::inherit::Policies;
use crate::diagnostic::Findings;
use crate::schema::{self, Keys};
use crate::value::{Block, Value};
use crate::{Config, Server, bind};

pub(crate) fn resolve(root: Block, findings: &mut Findings) -> Config {
    let mut breakers = Policies::new(root.block("circuitbreaker"), findings);
    let routes = route::routes(root.block("routes"), &mut breakers, findings);
    let breakers = breakers.instances.into_iter().filter_map(|(name, block)| {
        let block = with_defaults(block, schema::breaker::KEYS);
        Some((name.into(), breaker::settings(&block, findings)?))
    });
    let breakers = breakers.collect();
    Config { breakers, server: server(root, findings), routes, diagnostics: Vec::new() }
}

fn with_defaults(mut block: Block, keys: Keys) -> Block {
    block.inherit(&bind::defaults(schema::each(keys)));
    block
}

fn server(root: Block, findings: &mut Findings) -> Server {
    let admin = with_defaults(root.block("admin").clone(), schema::sidecar::ADMIN);
    let root = with_defaults(root, &[schema::sidecar::KEYS]);
    let listen = |block: &Block| match block.value("listen") {
        Some(Value::Address(address)) => *address,
        _ => SocketAddr::from((Ipv4Addr::LOCALHOST, 0)),
    };
    if !listen(&admin).ip().is_loopback() {
        findings
            .error(&admin.origin("listen"), "the admin port listens only on a loopback address");
    }
    Server {
        listen: listen(&root),
        admin_listen: listen(&admin),
        workers: root.count("workers").and_then(|workers| NonZeroUsize::new(workers as usize)),
    }
}
