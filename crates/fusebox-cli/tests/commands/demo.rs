use crate::support::{finish, folder_with, fusebox};

#[tokio::test]
async fn once_tells_one_outage_and_succeeds() {
    let folder = folder_with(&[]);
    let demo = finish(fusebox(folder.path(), &["demo", "--once"])).await;
    assert_eq!(demo.code, 0, "{}", demo.stderr);
    let mut rest = demo.stdout.as_str();
    for expected in [
        "curl -i http://127.0.0.1:",
        "200 personal",
        "stopped",
        "CLOSED -> OPEN: failure rate 50% against a limit of 50%",
        "no call was made",
        "started again",
        "OPEN -> HALF_OPEN",
        "as a probe",
        "HALF_OPEN -> CLOSED",
    ] {
        rest = rest
            .split_once(expected)
            .unwrap_or_else(|| panic!("no {expected:?} in {}", demo.stdout))
            .1;
    }
}

#[tokio::test]
async fn the_queue_story_loses_no_order_and_buries_the_bad_one() {
    let folder = folder_with(&[]);
    let demo = finish(fusebox(folder.path(), &["demo", "queue", "--once"])).await;
    assert_eq!(demo.code, 0, "{}", demo.stderr);
    for expected in [
        "CLOSED -> OPEN",
        "HALF_OPEN -> OPEN",
        "HALF_OPEN -> CLOSED",
        "HTTP:422",
        "delivered once",
    ] {
        assert!(
            demo.stdout.contains(expected),
            "no {expected:?} in {}",
            demo.stdout
        );
    }
}
