package probe

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"ovnlb/messages"
)

// askHTTP judges by the status line alone. It reads no body and follows no redirect.
func askHTTP(stream io.ReadWriter, check messages.Check, target netip.AddrPort) Outcome {
	if _, err := stream.Write(request(check, target)); err != nil {
		return describe(err)
	}
	status, err := readStatus(bufio.NewReaderSize(stream, 512))
	if err != nil {
		return describe(err)
	}
	if expected, _ := check.Expects(status); expected { // The driver has refused codes that cannot be read.
		return passed("HTTP " + strconv.Itoa(status))
	}
	return failed("HTTP " + strconv.Itoa(status))
}

func request(check messages.Check, target netip.AddrPort) []byte {
	text := fmt.Appendf(nil, "%s %s HTTP/%s\r\n", escape(cmp.Or(check.Method, http.MethodGet)),
		escape(cmp.Or(check.Path, "/")), escape(cmp.Or(check.Version, "1.0")))
	if check.Domain != "" || check.Version == "1.1" {
		text = fmt.Appendf(text, "Host: %s\r\n", escape(cmp.Or(check.Domain, target.String())))
	}
	if check.Method == http.MethodPost || check.Method == http.MethodPut || check.Method == http.MethodPatch {
		text = append(text, "Content-Length: 0\r\n"...)
	}
	return append(text, "User-Agent: ovnlb\r\nConnection: close\r\n\r\n"...)
}

// escape keeps a user's text within its own field of the request.
func escape(text string) (escaped []byte) {
	for _, c := range []byte(text) {
		if c <= ' ' || c >= 0x7f {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return escaped
}

var errNotHTTP = errors.New("not HTTP")

// readStatus returns the first status that is not an interim one, such as 103 Early Hints.
func readStatus(answer *bufio.Reader) (int, error) {
	for {
		const shortest = len("HTTP/1.1 200\n")
		line, err := answer.Peek(shortest)
		if err != nil {
			return 0, err
		}
		status, err := strconv.Atoi(string(line[9:12]))
		if err != nil || status < 100 || !bytes.HasPrefix(line, []byte("HTTP/1.")) || line[8] != ' ' || line[12] > ' ' {
			return 0, errNotHTTP
		}
		if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
			return status, nil
		}
		if err := skipHeaders(answer); err != nil {
			return 0, err
		}
	}
}

func skipHeaders(answer *bufio.Reader) error {
	for continued := false; ; {
		line, more, err := answer.ReadLine()
		if err != nil || len(line) == 0 && !continued {
			return err
		}
		continued = more
	}
}

// everyCipherSuite keeps a probe from failing a member that its own clients can talk to. For the same reason,
// go.mod lets certificates have negative serial numbers.
var everyCipherSuite = func() (ids []uint16) {
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		ids = append(ids, suite.ID)
	}
	return ids
}()

// secure does not verify the member's certificate. A monitor has no authority to check it against,
// and a probe sends nothing secret. The cheap curves keep thousands of handshakes affordable.
func secure(c *conn, domain string) *tls.Conn {
	return tls.Client(c, &tls.Config{
		InsecureSkipVerify: true, ServerName: domain, MinVersion: tls.VersionTLS10, CipherSuites: everyCipherSuite,
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521},
	})
}

func askHTTPS(c *conn, check messages.Check, target netip.AddrPort) Outcome {
	secured := secure(c, check.Domain)
	if err := secured.Handshake(); err != nil {
		return describeHandshake(err)
	}
	return askHTTP(secured, check, target)
}

// sayHello passes any server that answers in TLS, even with an alert, as the amphora's check does.
// So a member that wants a client's certificate or a particular name still counts as healthy.
func sayHello(c *conn) Outcome {
	const alert, handshake, version = 21, 22, 3
	err := secure(c, "").Handshake()
	if bytes.Equal(c.opening, []byte{handshake, version}) || bytes.Equal(c.opening, []byte{alert, version}) {
		return passed("TLS hello answered")
	}
	return describeHandshake(err)
}

func describeHandshake(err error) Outcome {
	outcome := describe(err)
	if outcome.State == messages.ProbeFailing {
		outcome.Detail = "TLS handshake failed"
	}
	return outcome
}
