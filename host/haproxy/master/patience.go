package master

import (
	"errors"
	"net"
	"os"
	"time"
)

const (
	// Patience is how long an HAProxy that is not at work may take over an answer.
	Patience = 2 * time.Second
	// maxRounds is how many times as long one may take that is.
	maxRounds = 15
	// stallLimit is how late the agent may notice a timeout before that counts as its own fault.
	stallLimit = 500 * time.Millisecond
)

// ErrBusy means that HAProxy was still at work when the wait for its answer ended.
var ErrBusy = errors.New("it is too busy to answer")

// patientReader reads an answer for as long as there is a reason to expect one.
type patientReader struct {
	conn     net.Conn
	coming   func() bool
	deadline time.Time
	rounds   int
}

func (c Client) awaitAnswer(conn net.Conn, asked int) *patientReader {
	coming := func() bool { return c.Working != nil && c.Working(asked) }
	return &patientReader{conn: conn, coming: coming, deadline: time.Now().Add(Patience)}
}

func (r *patientReader) Read(buffer []byte) (int, error) {
	for {
		count, err := r.readUntil(r.deadline, buffer)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return count, err
		}
		if time.Since(r.deadline) < stallLimit && !r.coming() {
			// HAProxy may be at rest because it has just answered.
			return r.readUntil(time.Now().Add(Patience/20), buffer)
		}
		if r.rounds++; r.rounds >= maxRounds {
			return 0, ErrBusy
		}
		r.deadline = time.Now().Add(Patience)
	}
}

func (r *patientReader) readUntil(deadline time.Time, buffer []byte) (int, error) {
	if err := r.conn.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	return r.conn.Read(buffer)
}
