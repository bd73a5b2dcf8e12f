use fusebox_config::Loader;

use crate::support::{file, properties, yaml};

#[test]
fn no_secret_is_printed() {
    let retry = "resilience4j.retry.instances.a";
    let mut loaders: Vec<Loader> = [
        format!("db.password: hunter2\n{retry}.maxAttempts: ${{db.password}}"),
        format!("{retry}.maxAttempts: ${{SECRET}}"),
        format!("{retry}.maxAttempts: ${{UNSET:hunter2}}"),
        format!("{retry}.maxAttempts: ${{${{SECRET}}}}"),
        format!("{retry}.maxAttempts: 0 # the password is hunter2"),
        format!("{retry}.baseConfig: ${{SECRET}}"),
        format!("{retry}.retryExceptions: ${{SECRET}}"),
        format!("{retry}.resultPredicate: ${{SECRET}}"),
        format!("{retry}.apiKey: hunter2"),
        format!("{{password: hunter2, {retry}.maxAttempt: 3}}"),
        "resilience4j.rest-client: {token: hunter2}".into(),
        "resilience4j: hunter2".into(),
        "hunter2".into(),
        "password: \"hunter2\nother: 1".into(),
        "password: hunter2: x".into(),
        "password: *hunter2".into(),
        "a:\n  - hunter2\n b: 1".into(),
        "fusebox.admin.tokn: hunter2".into(),
"fusebox.admin: {token:hunter2}".into(),
"key: |\n  MIIE\nhunter2==\nother: 1".into(),
        "fusebox.routes.a.upstream: http://me:hunter2@app".into(),
        "fusebox.routes.a.upstream: http://app/?key=hunter2".into(),
        "fusebox.routes.a.upstream: http://app/hooks/xhunter2".into(),
        "fusebox.routes.a.upstream: http://app/${SECRET}".into(),
        "fusebox.routes.a.upstream: ${URL:http://me:hunter2@app}".into(),
        "fusebox.routes.a: {upstream: 'http://app', fallback.body: hunter2}".into(),
        "fusebox.routes.a: {upstream: 'http://app', fallback.file: '${SECRET}', retry: '${SECRET}'}".into(),
    ]
    .map(|text: String| yaml(&text))
    .into();
    loaders.push(properties("password=hunter2\\u12"));
    loaders.push(properties(&format!(
        "{retry}.maxAttempts=3\\\npassword=hunter2"
    )));
    for next in ["password=hunter2", "password: hunter2"] {
        loaders.push(properties(&format!(
            "{retry}.retryExceptions=HTTP:500,\\\n{next}"
        )));
    }
    loaders.push(file("app.json", r#"{"password": "hunter2" "x"}"#));

    for loader in loaders {
        let report = loader
            .environment([
                ("SECRET", "hunter2"),
                ("RESILIENCE4J_RETRY_CONFIGS_B_WAITDURATION", "hunter2"),
            ])
            .check();
        let diagnostics: String = report
            .diagnostics()
            .iter()
            .map(ToString::to_string)
            .collect();
        let printed = format!("{diagnostics}{report}{}", report.to_json());
        assert!(!printed.contains("hunter2"), "{printed}");
    }
}

#[test]
fn a_variable_that_a_server_key_refuses_is_not_printed() {
    for keys in [
        "fleet: {redis: 'redis://r', namespace: '${SECRET}'}",
        "metrics.tags.name: ${SECRET}",
    ] {
        let text = format!("fusebox.routes.a.upstream: http://app\nfusebox.{keys}");
        let report = yaml(&text).environment([("SECRET", "hunter2!")]).check();
        let printed = format!("{report}{}", report.to_json());
        assert!(
            printed.contains("${SECRET}") && !printed.contains("hunter2"),
            "{printed}"
        );
    }
}
