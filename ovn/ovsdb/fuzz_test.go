package ovsdb

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
)

// stream is a connection that says its piece and ends.
type stream struct {
	net.Conn
	text io.Reader
}

func (s stream) Read(p []byte) (int, error)  { return s.text.Read(p) }
func (s stream) Write(p []byte) (int, error) { return len(p), nil }
func (s stream) Close() error                { return nil }

// reader reads each column with the accessor that its name asks for, right or wrong.
type reader struct{}

func (r reader) Load(changes Changes) error { return r.Update(changes) }

func (reader) Update(changes Changes) error {
	return changes(func(c *Change) {
		for column := range c.Columns {
			switch column {
			case "text":
				_ = c.String()
			case "number":
				c.Int()
			case "set":
				c.PatchSet([]string{"a"})
			case "map":
				c.PatchMap(map[string]string{"a": "b"})
			case "stop":
				return
			}
		}
	})
}

// FuzzStream feeds a session any bytes. It must end with a reason, and neither panic nor spin.
func FuzzStream(f *testing.F) {
	const rows = `{"T":{"u":{"modify":{"text":["uuid","x"],"number":1,"set":["set",["a",["uuid","b"]]],"map":["map",[["a","\n"]]],"stop":1,"other":[]}},"v":{"delete":null}}}`
	f.Add(`{"id":1,"result":[` + rows + `],"error":null}{"method":"update3","params":["db","t",` + rows + `],"id":null}`)
	f.Add(`{"method":"update3","params":["_Server","t",{"Database":{"u":{"initial":{"model":"clustered","leader":true,"connected":true,"index":7}}}}]}`)
	f.Add(`{"id":"echo","method":"echo","params":[]} {"method":"locked","params":["l"]}{"id":2,"result":[{"error":"timed out"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		s := &session{peer: newPeer(t.Context(), stream{text: strings.NewReader(text)}), client: New(Config{Replica: reader{}})}
		s.notified = s.notify
		s.stream = func(in *jsontext.Decoder) error { return reader{}.Load(readChanges(in)) }
		s.serve()
		require.Error(t, s.alive.Err())
	})
}
