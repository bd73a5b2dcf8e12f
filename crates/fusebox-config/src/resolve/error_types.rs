//! Lists of error types, of Java classes, and predicates, to an [`ErrorFilter`].

use std::collections::BTreeMap;
use std::sync::Arc;

use fusebox::{ErrorFilter, ErrorType, Outcome, TypeJudge};
use http::StatusCode;

use crate::diagnostic::Findings;
use crate::read::is_same_name;
use crate::value::{Block, Setting};

pub(crate) type Predicates = BTreeMap<String, Predicate>;
type Predicate = Arc<dyn Fn(&ErrorType) -> bool + Send + Sync>;

/// Under these, a class is known by its simple name. A team's own class of that name is not.
const WELL_KNOWN_PACKAGES: [&str; 9] = [
    "java.",
    "javax.",
    "org.springframework.",
    "feign.",
    "io.github.resilience4j.",
    "io.grpc.",
    "io.netty.",
    "reactor.",
    "org.apache.h",
];

#[rustfmt::skip]
const CLASSES: &[(&[&str], &str)] = &[
    (&["Throwable", "Exception", "RuntimeException"], "ANY"),
    (&["IOException", "UncheckedIOException"], "HTTP:CONNECTIVITY HTTP:TIMEOUT IO:ANY"),
    (&["ConnectException", "SocketException", "UnknownHostException", "NoRouteToHostException", "ClosedChannelException",
       "SSLException", "PrematureCloseException", "NoHttpResponseException", "HttpHostConnectException"], "HTTP:CONNECTIVITY IO:CONNECTIVITY"),
    (&["TimeoutException", "SocketTimeoutException", "HttpTimeoutException", "HttpConnectTimeoutException", "ReadTimeoutException",
       "ConnectTimeoutException"], "HTTP:TIMEOUT IO:TIMEOUT"),
    (&["ResourceAccessException", "WebClientRequestException", "RetryableException"], "HTTP:CONNECTIVITY HTTP:TIMEOUT"),
    (&["HttpServerErrorException", "FeignServerException"], "HTTP:5XX"),
    (&["HttpClientErrorException", "FeignClientException"], "HTTP:4XX"),
    (&["HttpStatusCodeException", "RestClientResponseException", "WebClientResponseException", "ResponseStatusException"], "HTTP:4XX HTTP:5XX"),
    (&["RestClientException", "WebClientException", "FeignException"], "HTTP:ANY"),
    (&["StatusRuntimeException", "StatusException"], "GRPC:ANY"),
    (&["CallNotPermittedException"], "FUSEBOX:BREAKER_OPEN"),
    (&["RequestNotPermitted"], "FUSEBOX:RATE_LIMITED"),
    (&["BulkheadFullException"], "FUSEBOX:BULKHEAD_FULL"),
    (&["MaxRetriesExceededException"], "MULE:RETRY_EXHAUSTED"),
];

/// The keys of one module that say what counts.
pub(super) struct FilterKeys {
    pub(super) record: &'static [&'static str],
    pub(super) record_predicate: &'static str,
    pub(super) result_predicate: &'static str,
}

pub(super) struct ErrorTypes<'a> {
    mapped: BTreeMap<String, Vec<ErrorType>>,
    predicates: &'a Predicates,
}

impl<'a> ErrorTypes<'a> {
    pub(super) fn new(
        written: &Block,
        predicates: &'a Predicates,
        findings: &mut Findings,
    ) -> Self {
        let mut types_of = |class: &str| {
            written
                .list(class)
                .iter()
                .filter_map(|it| parse(it, findings))
                .collect()
        };
        Self {
            mapped: written
                .0
                .keys()
                .map(|class| (class.replace('$', "."), types_of(class)))
                .collect(),
            predicates,
        }
    }

    pub(super) fn filter(
        &self,
        block: &Block,
        keys: &FilterKeys,
        findings: &mut Findings,
    ) -> ErrorFilter {
        let mut list = |key: &&str| {
            block
                .list(key)
                .iter()
                .flat_map(|item| self.types_of(item, findings))
                .collect::<Vec<_>>()
        };
        let (record, ignore): (Vec<_>, _) = (
            keys.record.iter().flat_map(&mut list).collect(),
            list(&"ignoreExceptions"),
        );
        let [ignores, records, also_records] = [
            "ignoreExceptionPredicate",
            keys.record_predicate,
            keys.result_predicate,
        ]
        .map(|key| self.predicate(block, key, findings));
        let has_no_list = record.is_empty();
        let judge = (ignores.is_some() || records.is_some() || also_records.is_some()).then(|| {
            TypeJudge::new(move |error| {
                let holds =
                    |predicate: &Option<Predicate>| predicate.as_ref().is_some_and(|it| it(error));
                if holds(&ignores) {
                    Some(Outcome::Ignored)
                } else if holds(&records) || holds(&also_records) {
                    Some(Outcome::Failure)
                } else {
                    (has_no_list && records.is_some() && !error.is_refusal())
                        .then_some(Outcome::Success)
                }
            })
        });
        ErrorFilter {
            record,
            ignore,
            ignore_unlisted: !block.list("onErrorTypes").is_empty(),
            judge,
        }
    }

    /// The one that is registered under the class that `key` names.
    fn predicate(&self, block: &Block, key: &str, findings: &mut Findings) -> Option<Predicate> {
        let registered = self.predicates.get(block.text(key)?).cloned();
        if registered.is_none() {
            let message = format!(
                "`{key}` is not applied: it is a Java class, so other failures will count here than \
                 in Java; list error types instead, or register a predicate under its name"
            );
            findings.warning(&block.origin(key), message);
        }
        registered
    }

    /// Reports the classes that have no mapping, in a block whose lists may never be used.
    pub(super) fn check_lists(&self, block: &Block, findings: &mut Findings) {
        for item in [
            "recordExceptions",
            "onErrorTypes",
            "retryExceptions",
            "ignoreExceptions",
        ]
        .iter()
        .flat_map(|key| block.list(key))
        {
            self.types_of(item, findings);
        }
    }

    fn types_of(&self, item: &Setting, findings: &mut Findings) -> Vec<ErrorType> {
        let Some(text) = item.text() else {
            return Vec::new();
        };
        if text.contains(':') || text.eq_ignore_ascii_case("ANY") {
            return parse(item, findings).into_iter().collect();
        }
        let class = text.trim_end_matches(".class").replace('$', ".");
        self.mapped.get(&class).cloned().or_else(|| well_known(&class)).unwrap_or_else(|| {
            let shown = item.origin.shown();
            let message = format!("the class `{shown}` matches no error here; map it under `fusebox.errorTypes`, as in `\"[{shown}]\": HTTP:503`");
            findings.warning(&item.origin, message);
            // It stays in the list, or a list of such classes would come to mean every failure.
            vec![ErrorType::from_static("JAVA:UNMAPPED")]
        })
    }
}

fn parse(item: &Setting, findings: &mut Findings) -> Option<ErrorType> {
    item.text()?
        .parse::<ErrorType>()
        .map_err(|error| findings.error(&item.origin, error.to_string()))
        .ok()
}

fn well_known(class: &str) -> Option<Vec<ErrorType>> {
    let (package, name) = class.rsplit_once('.').unwrap_or(("", class));
    if !package.is_empty()
        && !WELL_KNOWN_PACKAGES
            .iter()
            .any(|known| class.starts_with(known))
    {
        return None;
    }
    if let Some((_, types)) = CLASSES.iter().find(|(names, _)| names.contains(&name)) {
        return Some(types.split(' ').flat_map(str::parse).collect());
    }
    // Spring and Feign nest a class for each status, such as `HttpServerErrorException.BadGateway`.
    let is_named_so = |status: &StatusCode| {
        status
            .canonical_reason()
            .is_some_and(|it| is_same_name(&it.replace(' ', ""), name))
    };
    let mut statuses = (400..600)
        .flat_map(StatusCode::from_u16)
        .filter(|_| package.ends_with("Exception"));
    statuses
        .find(is_named_so)
        .map(|status| vec![ErrorType::http(status.as_u16())])
}
