package scenarios

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"ovnlb/actors/journal"
	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// killWithWork kills a daemon that has accepted a create, an update and a delete, and carried out none.
func (s *scene) killWithWork() {
	daemon := s.spawn()
	extended, updated, deleted := s.create(s.web()), s.create(s.web()), s.create(s.web())
	s.NB.Servers[0].Kill()
	require.NoError(s.t, s.Update(updated.Pools[0].Members[0].ID, cloud.Fields{"admin_state_up": false}))
	require.NoError(s.t, s.Delete(deleted.ID))
	require.NoError(s.t, s.CreateListener(extended.ID, &cloud.Listener{Protocol: "UDP", Port: 53}))
	daemon.Stop(syscall.SIGKILL)
	s.NB.Servers[0].Start()
}

func TestKilledDaemonFinishesItsRequestsWithoutTheSweeper(t *testing.T) {
	s := newScene(t, cloud.Options{}, verifying, cloud.Settings{"ovnlb.pending_grace": "3600"})
	s.killWithWork()

	s.start()

	s.converge()
}

func TestLostJournalIsRecoveredFromOctavia(t *testing.T) {
	for name, c := range map[string]struct {
		lose     func(path string) error
		setAside int
	}{
		"missing":     {os.Remove, 0},
		"overwritten": {func(path string) error { return os.WriteFile(path, []byte("not a database"), 0o600) }, 1},
		"cut short":   {func(path string) error { return os.Truncate(path, 2*int64(os.Getpagesize())) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, cloud.Options{}, verifying)
			s.killWithWork()
			path := filepath.Join(s.StateDir, "journal.db")
			require.NoError(t, c.lose(path))
			for _, lb := range s.Octavia.LoadBalancers() {
				s.Octavia.Age(lb.ID, longAgo)
			}

			s.start()

			s.converge()
			aside, err := filepath.Glob(path + ".damaged-*")
			require.NoError(t, err)
			assert.Len(t, aside, c.setAside)
			s.create(s.web())
		})
	}
}

func TestUnsentHealthSurvivesAKill(t *testing.T) {
	s := newScene(t, cloud.Options{})
	daemon := s.spawn()
	// Another daemon makes it, so that this one's journal has nothing else to say about it.
	maker := s.addController()
	maker.start()
	lb := monitored(s.web())
	s.finish(lb, maker.CreateLoadBalancer(lb))
	s.converge()
	maker.stop()
	mend, before := s.Break(cloud.StatusSocket, cloud.ErrHangUp), s.Calls(cloud.StatusSocket)
	s.probe(s.servers[0], "tcp", "offline")
	s.until(func() bool { return s.Calls(cloud.StatusSocket) > before }, "no status")
	daemon.Stop(syscall.SIGKILL)
	mend()

	s.start()

	s.awaitOperating(lb.ID, messages.Degraded)
	s.converge()
}

func TestFullDiskRefusesRequestsButHealthIsFollowed(t *testing.T) {
	s := newScene(t, cloud.Options{})
	daemon := s.spawn()
	lb := s.create(monitored(s.web()))
	limitFiles := func(size uint64) {
		require.NoError(t, unix.Prlimit(daemon.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	limitFiles(0)

	assertRefused(t, s.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)), "unavailable", "cannot write the journal "+s.StateDir)
	s.probe(s.servers[0], "tcp", "offline")
	s.converge()

	limitFiles(unix.RLIM_INFINITY)
	s.finish(lb, s.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))
	s.converge()
}

func TestTwoDaemonsCannotShareAStateDirectory(t *testing.T) {
	s := running(t)
	second := s.addController(cloud.Settings{"ovnlb.state_dir": s.StateDir})

	err := second.serve(t.Context())

	require.ErrorIs(t, err, journal.ErrInUse)
	assert.ErrorContains(t, err, "state_dir")
	s.create(s.web())
}
