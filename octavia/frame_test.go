package octavia

import (
	"bytes"
	"context"
	"io"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

func FuzzFrame(f *testing.F) {
	f.Add([]byte("2\n{}"))
	f.Add([]byte("99999999999999999999\n"))
	f.Add([]byte("-1\nx"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if payload, err := readFrame(bytes.NewReader(data)); err == nil {
			_, rest, _ := bytes.Cut(data, []byte("\n"))
			require.True(t, bytes.HasPrefix(rest, payload))
		}
		framed := frame(data)
		payload, err := readFrame(bytes.NewReader(framed))
		require.NoError(t, err)
		require.Equal(t, string(data), string(payload))
		_, err = readFrame(bytes.NewReader(framed[:len(framed)-1]))
		require.Error(t, err, "a frame cut short")
	})
}

// answering is a driver agent that gives one reply to everything.
func answering(t *testing.T, reply string) DriverAgent {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if _, err := readFrame(conn); err == nil && reply != "" {
				_, _ = conn.Write(frame([]byte(reply)))
			}
			conn.Close()
		}
	}()
	return DriverAgent{StatusSocket: path, GetSocket: path}
}

// Whether a report may be sent again depends on these distinctions.
func TestAFailedReportSaysWhatOctaviaMayHaveSeen(t *testing.T) {
	report := func(agent DriverAgent) error { return agent.Report(t.Context(), nil) }
	require.NoError(t, report(answering(t, `{"status_code": 200}`)))
	assert.ErrorIs(t, report(DriverAgent{StatusSocket: filepath.Join(t.TempDir(), "absent")}), messages.ErrNotSent)
	assert.ErrorIs(t, report(answering(t, `{"status_code": 500, "fault_string": "no such listener"}`)), messages.ErrRefused)
	lost := report(answering(t, ""))
	assert.ErrorIs(t, lost, io.EOF)
	assert.NotErrorIs(t, lost, messages.ErrNotSent)
}

func TestTheReplyToACancelledExchangeIsStillTaken(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	require.NoError(t, err)
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- DriverAgent{StatusSocket: path}.Report(ctx, nil) }()
	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	_, err = readFrame(conn)
	require.NoError(t, err)

	cancel()
	require.Error(t, <-ended)
	_, err = conn.Write(frame(make([]byte, 1<<20)))
	assert.NoError(t, err)
}
