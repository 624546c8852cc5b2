package cloud

import (
	"net"
	"net/netip"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"ovnlb/channel"
	"ovnlb/test/ovsdbtest"
)

// Fleet is an authority, and the daemons that host agents dial.
type Fleet struct {
	cloud     *Cloud
	directory string
	daemons   []string
}

func (c *Cloud) NewFleet() *Fleet { return &Fleet{cloud: c, directory: ovsdbtest.Dir(c.t)} }

// Listen returns the settings with which one more daemon takes agents. Call it before adding any.
func (f *Fleet) Listen() Settings {
	_, err := channel.Issue(f.directory, nil)
	require.NoError(f.cloud.t, err)
	// An address of its own keeps other tests from taking the port while the daemon restarts.
	own := uint16(serial.Add(1))
	listener, err := net.Listen("tcp", netip.AddrFrom4([4]byte{127, 77, byte(own >> 8), byte(own)}).String()+":0")
	require.NoError(f.cloud.t, err)
	defer listener.Close()
	f.daemons = append(f.daemons, listener.Addr().String())
	return Settings{
		"ovnlb.agent_listen":   listener.Addr().String(),
		"ovnlb.agent_tls_file": filepath.Join(f.directory, channel.DaemonFile),
	}
}

// Enrol returns what an agent on that host needs: the file with its identity, and the daemons to dial.
func (f *Fleet) Enrol(host string) (tlsFile string, daemons []string) {
	_, err := channel.Issue(f.directory, []string{host})
	require.NoError(f.cloud.t, err)
	return filepath.Join(f.directory, channel.AgentFile(host)), f.daemons
}
