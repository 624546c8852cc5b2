package cloud

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

// ErrCollision, from an Interceptor, is how MariaDB 11.8 fails the second of two transactions that write one row.
var ErrCollision = fmt.Errorf(`%w: (1020, "Record has changed since last read in table 'member'")`, HTTPError(http.StatusInternalServerError))

// ErrProjectBusy is what Octavia makes of such a collision if the row is a project's quota.
var ErrProjectBusy = fmt.Errorf("%w: %s", HTTPError(http.StatusInternalServerError), "Project busy.  Unable to lock the project.  Please try again.")

// serveSocket runs one of the driver agent's sockets. A connection carries one request and one
// reply, each a decimal length, a newline and JSON.
func (c *Cloud) serveSocket(service Service, path string, answer func([]byte) (any, error)) {
	listener, err := net.Listen("unix", path)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go c.exchange(service, conn, answer)
		}
	}()
}

func (c *Cloud) exchange(service Service, conn net.Conn, answer func([]byte) (any, error)) {
	defer conn.Close()
	in, size := bufio.NewReader(conn), 0
	if _, err := fmt.Fscanf(in, "%d\n", &size); err != nil {
		return
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(in, body); err != nil {
		return
	}
	var out any
	var malformed error
	err := c.dispatch(Call{Service: service, Body: body}, func() { out, malformed = answer(body) })
	if status, answered := errors.AsType[HTTPError](err); answered && service == StatusSocket {
		out = Fields{"status_code": int(status), "fault_string": err.Error()}
	} else if errors.Is(err, ErrNotFound) {
		out = Fields{}
	} else if err != nil || errors.Is(malformed, ErrHangUp) {
		return
	}
	frame, err := json.Marshal(out)
	if err = errors.Join(malformed, err); err != nil {
		c.t.Errorf("%s socket: %v", service, err)
		return
	}
	fmt.Fprintf(conn, "%d\n%s", len(frame), frame)
}

// Report decodes a call to the status socket. It is nil for any other.
func (call Call) Report() (report Report) {
	if call.Service != StatusSocket || json.Unmarshal(call.Body, &report) != nil {
		return nil
	}
	return report
}

func (o *Octavia) answerStatus(body []byte) (any, error) {
	var report Report
	if err := json.Unmarshal(body, &report); err != nil {
		return nil, err
	}
	if refused := o.Merge(report); refused != nil {
		return Fields{"status_code": http.StatusInternalServerError, "fault_string": refused.Error()}, nil //nolint:nilerr // the reply carries it
	}
	return Fields{"status_code": http.StatusOK}, nil
}

// answerGet shows committed objects without their statuses, so one that is being deleted looks alive.
func (o *Octavia) answerGet(body []byte) (any, error) {
	var asked struct {
		Kind messages.Kind `json:"object"`
		ID   string        `json:"id"`
	}
	if err := json.Unmarshal(body, &asked); err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	node, found := o.node(asked.ID)
	if !found || node.Kind != asked.Kind || node.Provisioning == messages.Deleted {
		return Fields{}, nil
	}
	if o.lacksSecret(node) {
		return nil, ErrHangUp
	}
	model, err := json.Marshal(node.Value)
	return jsontext.Value(model), err
}
