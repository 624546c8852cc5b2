package chaos

import (
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/test/chaos/model"
	"ovnlb/test/cloud"
)

// controller is one host with its daemon, which is this test binary run again.
type controller struct {
	*round
	name   string
	host   *cloud.Host
	relays []*relay
	oracle string // the socket on which the daemon asks about each step

	// oldJournal is a copy from some earlier stop.
	oldJournal []byte

	mu      sync.Mutex
	process *cloud.Process // nil while it is down on purpose
}

func (r *round) newController(name string, settings cloud.Settings) *controller {
	var rewrite func(io.Writer, io.Reader)
	if r.removed == guard {
		rewrite = dropGuards
	}
	nb, sb := newRelay(r.t, r.cloud.NB, rewrite), newRelay(r.t, r.cloud.SB, nil)
	c := &controller{round: r, name: name, host: r.cloud.NewHost(settings), relays: []*relay{nb, sb}}
	c.host.Configure(cloud.Settings{"ovn.ovn_nb_connection": nb.endpoints, "ovn.ovn_sb_connection": sb.endpoints})
	c.oracle = serveOracle(r.t, c.disturbStep(newDice(r.seed, name)))
	c.start()
	return c
}

func (c *controller) start() {
	self, err := os.Executable()
	require.NoError(c.t, err)
	process := c.host.Serve(self, &logWriter{history: c.history, host: c.name},
		oracleVariable+"="+c.oracle, removedVariable+"="+string(c.removed), "GORACE=halt_on_error=1")
	c.history.note("%s started", c.name)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.process = process
	go func() {
		<-process.Exited()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.process == process && c.t.Context().Err() == nil {
			c.history.report(model.Finding{Kind: wronglyDown, Subject: c.name, Text: "see its log"})
		}
	}()
}

// stop ends the daemon, and reports false if someone else already has.
func (c *controller) stop(signal syscall.Signal) bool {
	c.mu.Lock()
	process := c.process
	c.process = nil
	c.mu.Unlock()
	if process == nil {
		return false
	}
	process.Stop(signal)
	// Octavia cannot refuse a dead daemon's status, so a restart is taken to be slower than any.
	c.statuses.Lock()
	defer c.statuses.Unlock()
	return true
}

// restart records a fault if it was this call that ended the daemon.
func (c *controller) restart(signal syscall.Signal, fault string, details ...any) {
	if c.stop(signal) {
		c.history.fault(fault, append(details, c.name)...)
		c.start()
	}
}

func (c *controller) reconfigure(settings cloud.Settings) {
	for !c.stop(syscall.SIGTERM) {
		time.Sleep(10 * time.Millisecond) // a last fault is restarting it
	}
	c.host.Configure(settings)
	c.start()
}

func (c *controller) journalFile() string { return filepath.Join(c.host.StateDir, "journal.db") }

// lose kills the daemon, and brings it back later with its journal gone or ruined.
func (c *controller) lose(d dice) {
	if !c.stop(syscall.SIGKILL) {
		return
	}
	journal := c.journalFile()
	if d.percent(50) {
		c.history.fault("host: lost with its journal", c.name)
		require.NoError(c.t, os.RemoveAll(journal))
		c.pause(d.upTo(grace))
	} else {
		c.history.fault("host: journal ruined", c.name)
		require.NoError(c.t, os.WriteFile(journal, []byte("not a database"), 0o600))
	}
	c.start()
}
