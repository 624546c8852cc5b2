package channel

import (
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func issue(t *testing.T) (daemon, agent *Identity) {
	directory := t.TempDir()
	_, err := Issue(directory, []string{"node1.example"})
	require.NoError(t, err)
	daemon, err = Load(filepath.Join(directory, DaemonFile))
	require.NoError(t, err)
	agent, err = Load(filepath.Join(directory, AgentFile("node1.example")))
	require.NoError(t, err)
	return daemon, agent
}

// greeting returns what a client gets from a server that greets each peer that it accepts by name.
func greeting(t *testing.T, server, client *Identity) (text string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		if raw, err := listener.Accept(); err == nil {
			if conn, err := Accept(t.Context(), raw, server); err == nil {
				defer conn.Close()
				assert.NoError(t, conn.Send("hello "+conn.Peer))
			}
		}
	}()
	conn, err := Dial(t.Context(), listener.Addr().String(), client)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	err = conn.Receive(&text)
	return text, err
}

func TestOnlyAnAgentAndADaemonOfOneAuthorityTalk(t *testing.T) {
	daemon, agent := issue(t)
	otherDaemon, otherAgent := issue(t)
	text, err := greeting(t, daemon, agent)
	require.NoError(t, err)
	assert.Equal(t, "hello node1.example", text)

	trusting := func(certificate tls.Certificate) *Identity {
		return &Identity{certificate: certificate, authorities: agent.authorities}
	}
	for name, pair := range map[string][2]*Identity{
		"an agent of another authority": {daemon, trusting(otherAgent.certificate)},
		"an agent with no certificate":  {daemon, trusting(tls.Certificate{})},
		"a daemon's file on an agent":   {daemon, daemon},
		"a daemon of another authority": {trusting(otherDaemon.certificate), agent},
		"an agent's file on a daemon":   {agent, agent},
	} {
		text, err := greeting(t, pair[0], pair[1])
		assert.Error(t, err, name)
		assert.Empty(t, text, name)
	}
}

func TestAnEarlierProtocolGetsAClearError(t *testing.T) {
	daemon, agent := issue(t)
	for _, sides := range []struct {
		own, other       *Identity
		ownEnd, otherEnd func(net.Conn, *tls.Config) *tls.Conn
	}{{daemon, agent, tls.Server, tls.Client}, {agent, daemon, tls.Client, tls.Server}} {
		near, far := net.Pipe()
		config := sides.other.config()
		config.NextProtos = []string{"ovnlb-agent/1"}
		go func() {
			defer far.Close()
			assert.Error(t, sides.otherEnd(far, config).Handshake())
		}()

		_, err := open(t.Context(), near, sides.ownEnd, sides.own)

		assert.ErrorIs(t, err, errOtherProtocol)
	}
}

func TestIssuingAgainOnlyAddsHosts(t *testing.T) {
	directory := t.TempDir()
	_, err := Issue(directory, []string{"a"})
	require.NoError(t, err)
	written, err := Issue(directory, []string{"a", "b"})
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(directory, "agent-b.pem")}, written)
	info, err := os.Stat(written[0])
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())

	_, err = Issue(directory, []string{"../c"})
	assert.ErrorContains(t, err, "not a host name")
	require.NoError(t, os.Remove(filepath.Join(directory, AuthorityFile)))
	_, err = Issue(directory, []string{"c"})
	assert.ErrorContains(t, err, "would not trust a new authority")
}
