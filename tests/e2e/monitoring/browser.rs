//! Headless Chromium, driven by the DevTools protocol over a pair of pipes.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, geteuid},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Sandbox, wait_until};

const DESKTOP_WIDTH: u32 = 1100;
const PHONE_WIDTH: u32 = 390;

/// Lists what would make a page hard to read, or has come from another host.
const FAULTS: &str = r#"(() => {
    const faults = [], root = document.documentElement;
    if (root.scrollWidth > root.clientWidth) faults.push(`it is ${root.scrollWidth} px wide`);
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const text = texts.currentNode.data.trim(), element = texts.currentNode.parentElement;
        if (!text || element.tagName === "title" || !element.checkVisibility()) continue;
        const size = parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1);
        if (size < 12) faults.push(`${text} has ${size} px`);
        if (element.getBoundingClientRect().right > root.clientWidth) faults.push(`${text} is cut off`);
    }
    for (const { name } of performance.getEntriesByType("resource")) {
        if (!name.startsWith(location.origin)) faults.push(`it loaded ${name}`);
    }
    return faults;
})()"#;

pub struct Browser {
    process: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    last_id: u64,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args(["--headless", "--remote-debugging-pipe", "--disable-gpu", "--hide-scrollbars"])
            .args(["--no-first-run", "--disable-background-networking", "--disable-sync"])
            .args(["--disable-component-update", "--disable-quic"])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .args(geteuid().is_root().then_some("--no-sandbox"))
            .envs([("HOME", profile.path()), ("TMPDIR", profile.path())])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let requests = process.stdin.take().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, requests, answers, session: None, last_id: 0, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let target = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        browser.resize(DESKTOP_WIDTH, 800);
        browser
    }

    /// Gives null where the browser refuses, as it does while a page is loading.
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.requests.write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = Vec::new();
            self.answers.read_until(0, &mut message).unwrap();
            assert_eq!(message.pop(), Some(0), "chromium has ended, or is not installed");
            let mut answer: Value = serde_json::from_slice(&message).unwrap();
            if answer["id"] == self.last_id {
                return answer["result"].take();
            }
        }
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
        wait_until("the page has loaded", || self.evaluate("document.readyState") == "complete");
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let params = json!({"expression": script, "returnByValue": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.evaluate(&format!("document.querySelectorAll('{selector}').length"))
            .as_u64()
            .unwrap_or(0)
    }

    /// Waits until all of these can be read at once.
    #[track_caller]
    pub fn sees(&mut self, phrases: &[&str]) {
        wait_until(&format!("the page shows {phrases:?}"), || {
            let text = self.evaluate("document.body.innerText");
            phrases.iter().all(|phrase| text.as_str().is_some_and(|text| text.contains(phrase)))
        });
    }

    /// Presses Tab until something with this text has the focus.
    #[track_caller]
    pub fn tab_to(&mut self, text: &str) {
        let has_focus = format!(
            "document.activeElement !== document.body && document.activeElement.innerText.includes({text:?})"
        );
        for _ in 0..200 {
            self.press("Tab", 9, "");
            if self.evaluate(&has_focus) == true {
                return;
            }
        }
        panic!("the keyboard does not reach {text:?}");
    }

    pub fn press_enter(&mut self) {
        self.press("Enter", 13, "\r");
    }

    fn press(&mut self, key: &str, code: u32, text: &str) {
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    fn resize(&mut self, width: u32, height: u64) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Checks the page at both widths, and leaves pictures of it in `target/tmp/screenshots`.
    #[track_caller]
    pub fn inspect(&mut self, sandbox: &Sandbox, name: &str) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
        fs::create_dir_all(&folder).unwrap();
        for width in [PHONE_WIDTH, DESKTOP_WIDTH] {
            self.resize(width, 800);
            let height = self.evaluate("document.body.offsetHeight").as_u64().unwrap();
            self.resize(width, height);
            let picture = self.call("Page.captureScreenshot", json!({}));
            let decode =
                sandbox.command("base64").args(["-d"]).stdin(picture["data"].as_str().unwrap());
            fs::write(folder.join(format!("{name}-{width}.png")), decode.succeeds().stdout)
                .unwrap();
            assert_eq!(self.evaluate(FAULTS), json!([]), "{name} at {width} px");
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.process.id() as i32), Signal::SIGKILL);
        let _ = self.process.wait();
    }
}
