package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

// browser is a headless Chromium, driven through chromedriver's WebDriver API.
type browser struct {
	t       *testing.T
	session string
}

// startDriver returns chromedriver's port. That program picks one that is free for IPv6, and ends if it is taken for IPv4.
func startDriver(t *testing.T) string {
	var said string
	for range 20 {
		driver := exec.Command("chromedriver", "--port=0")
		driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		output, err := driver.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, driver.Start())
		t.Cleanup(func() {
			_ = syscall.Kill(-driver.Process.Pid, syscall.SIGKILL) // Chromium is in the same group.
			_ = driver.Wait()
		})
		for lines := bufio.NewScanner(output); lines.Scan(); {
			said = lines.Text()
			if port := regexp.MustCompile(`started successfully on port (\d+)`).FindStringSubmatch(said); port != nil {
				return port[1]
			}
		}
		require.Contains(t, said, "port not available", "chromedriver did not start")
	}
	require.FailNow(t, "chromedriver found no port", said)
	return ""
}

func newBrowser(t *testing.T) *browser {
	profile := ovsdbtest.Dir(t)
	port := startDriver(t)
	arguments := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		arguments = append(arguments, "--no-sandbox") // It does not start as root otherwise.
	}
	b := &browser{t, "http://127.0.0.1:" + port + "/session"}
	var session struct {
		ID string `json:"sessionId"`
	}
	options := cloud.Fields{"goog:chromeOptions": cloud.Fields{"args": arguments}}
	b.call(http.MethodPost, "", cloud.Fields{"capabilities": cloud.Fields{"alwaysMatch": options}}, &session)
	b.session += "/" + session.ID
	t.Cleanup(func() { b.call(http.MethodDelete, "", nil, nil) })
	return b
}

func (b *browser) call(method, path string, body cloud.Fields, result any) {
	b.t.Helper()
	payload, err := json.Marshal(body)
	require.NoError(b.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 2*ovsdbtest.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, b.session+path, bytes.NewReader(payload))
	require.NoError(b.t, err)
	reply, err := http.DefaultClient.Do(request)
	require.NoError(b.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(b.t, err)
	require.Equal(b.t, http.StatusOK, reply.StatusCode, "%s", text)
	require.NoError(b.t, json.Unmarshal(text, &struct {
		Value any `json:"value"`
	}{result}))
}

func (b *browser) open(url string) { b.call(http.MethodPost, "/url", cloud.Fields{"url": url}, nil) }

func (b *browser) resize(width, height int) {
	b.call(http.MethodPost, "/goog/cdp/execute", cloud.Fields{
		"cmd":    "Emulation.setDeviceMetricsOverride",
		"params": cloud.Fields{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false},
	}, nil)
}

func (b *browser) evaluate(result any, expression string, arguments ...any) {
	b.t.Helper()
	b.call(http.MethodPost, "/execute/sync", cloud.Fields{"script": "return " + expression, "args": arguments}, result)
}

// texts returns what a reader sees in each element that a selector finds, with spaces made single.
func (b *browser) texts(selector string) (texts []string) {
	b.evaluate(&texts, `[...document.querySelectorAll(arguments[0])].map((e) => e.innerText.replace(/\s+/g, " "))`,
		selector)
	return texts
}

// expect waits until the first elements that a selector finds match the patterns.
func (b *browser) expect(selector string, patterns ...string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		texts := b.texts(selector)
		require.GreaterOrEqual(t, len(texts), len(patterns), selector)
		for i, pattern := range patterns {
			assert.Regexp(t, pattern, texts[i])
		}
	}, ovsdbtest.Patience, 50*time.Millisecond)
}

// act clicks an element, or types into it, as a person would.
func (b *browser) act(selector, action string, body cloud.Fields) {
	b.t.Helper()
	var found map[string]string
	b.call(http.MethodPost, "/element", cloud.Fields{"using": "css selector", "value": selector}, &found)
	for _, id := range found {
		b.call(http.MethodPost, "/element/"+id+"/"+action, body, nil)
	}
}

func (b *browser) click(selector string) { b.act(selector, "click", nil) }
func (b *browser) typeInto(selector, text string) {
	b.act(selector, "value", cloud.Fields{"text": text})
}

func (b *browser) screenshot(path string) {
	var png []byte
	b.call(http.MethodGet, "/screenshot", nil, &png)
	require.NoError(b.t, os.WriteFile(path, png, 0o644))
}

// inView reports whether the first element that a selector finds is on the screen, with nothing in front of it.
func (b *browser) inView(selector string) (visible bool) {
	b.evaluate(&visible, `((e) => {
		const box = e?.getBoundingClientRect();
		return !!box && e.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2));
	})(document.querySelector(arguments[0]))`, selector)
	return visible
}

// green counts the elements that have the colour of good health.
func (b *browser) green() (count int) {
	b.evaluate(&count, `[...document.querySelectorAll("main .status")].filter((e) => {
		const [red, green, blue] = getComputedStyle(e).color.match(/\d+/g).map(Number);
		return green > red + 40 && green > blue + 40;
	}).length`)
	return count
}
