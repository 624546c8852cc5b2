package logs

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func TestADatagramIsOneLineFromThisHost(t *testing.T) {
	line := syslogLine(noon, "net1", 3, []byte("<6>mine\n<134>Jan  2 12:00:00 other haproxy[1]: theirs\r\x00\u2028\n"))
	assert.Equal(t, "<158>Jan  2 12:00:00 net1 haproxy[1]: mine#0A<134>Jan  2 12:00:00 other haproxy[1]: theirs#0D#00#E2#80#A8\n", string(line))
	assert.Nil(t, syslogLine(noon, "net1", 0, []byte("<5>Proxy stopped\n")))
}

func TestABusyProjectLosesAndDelaysOnlyItsOwnLines(t *testing.T) {
	large := bytes.Repeat([]byte("x"), 1<<20)
	for name, c := range map[string]struct {
		size, rate, kept int
		why              cause
	}{"size": {10, 0, 10, queueFull}, "rate": {1000, 20, 20, overRate}, "memory": {1000, 0, 31, queueFull}} {
		var q queue
		lost := 0
		for i := range 100 {
			count, why := q.push(noon, "busy", large, c.size, c.rate)
			if lost += count; count > 0 {
				assert.Equal(t, c.why, why, name)
			}
			if i == 50 {
				count, _ = q.push(noon, "quiet", []byte("quiet"), c.size, c.rate)
				lost += count
			}
		}
		lines := q.take(1000)
		assert.Equal(t, "quiet", string(lines[1]), name)
		assert.Equal(t, []int{c.kept + 1, 100 - c.kept, 0}, []int{len(lines), lost, q.bytes}, name)
		count, _ := q.push(noon.Add(time.Second), "busy", large, c.size, c.rate)
		assert.Zero(t, count, name)
	}
}

func TestLinesWaitUntilSomeCollectorListens(t *testing.T) {
	listen := func(address string) net.PacketConn {
		socket, err := net.ListenPacket("udp", address)
		require.NoError(t, err)
		return socket
	}
	// An address of its own keeps other tests from taking the ports.
	first, second := listen("127.27.0.1:0"), listen("127.27.0.1:0")
	first.Close()
	second.Close()
	settings := messages.RequestLogs{Targets: []string{first.LocalAddr().String(), second.LocalAddr().String()}}
	lines := [][]byte{[]byte("a\n"), []byte("b\n")}
	var out collectors
	defer out.hangUp()

	result := out.send(t.Context(), settings, lines)
	require.Error(t, result.err)
	assert.Zero(t, result.sent)

	second = listen(settings.Targets[1])
	defer second.Close()
	require.Equal(t, delivery{sent: 2}, out.send(t.Context(), settings, lines))
	for _, line := range lines {
		got := make([]byte, 10)
		size, _, err := second.ReadFrom(got)
		require.NoError(t, err)
		assert.Equal(t, line, got[:size])
	}
}

func TestLinesForARetiredCollectorAreGivenUp(t *testing.T) {
	absent, err := net.Listen("tcp", "127.27.0.2:0")
	require.NoError(t, err)
	absent.Close()
	f := NewForwarder("net1", promauto.With(nil))
	go f.Run(t.Context())
	proxy, socket := net.Pipe()
	source := f.Read(socket, messages.RequestLogs{Targets: []string{absent.Addr().String()}, TCP: true, QueueSize: 5})
	_, err = proxy.Write([]byte("<6>line\n"))
	require.NoError(t, err)
	require.Eventually(t, func() bool { return f.State().Problem != "" }, time.Minute, time.Millisecond)

	source.Close()
	f.SwitchOff()

	require.Eventually(t, func() bool { return f.State() == messages.LogState{Lost: 1} }, time.Minute, time.Millisecond)
}
