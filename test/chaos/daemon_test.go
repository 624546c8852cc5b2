package chaos

import (
	"context"
	"errors"
	"net"
	"net/rpc"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"ovnlb/actors"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/ovsdbtest"
)

// With these in its environment, the test binary is a daemon. That daemon asks the test about
// each step and waits for the answer, so the test can kill it exactly there.
const (
	oracleVariable  = "OVNLB_CHAOS_ORACLE"
	removedVariable = "OVNLB_CHAOS_REMOVED"
)

type fate int

const (
	proceed fate = iota
	fail
	crash
)

func TestMain(m *testing.M) {
	oracle := os.Getenv(oracleVariable)
	if oracle == "" {
		os.Exit(m.Run())
	}
	log := zerolog.New(os.Stderr)
	if err := runDaemon(oracle, os.Args[len(os.Args)-1], log); err != nil {
		log.Fatal().Err(err).Send()
	}
}

func runDaemon(oracle, configFile string, log zerolog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	test, err := rpc.Dial("unix", oracle)
	if err != nil {
		return err
	}
	hook := steps.Hook(func(step steps.Step) error {
		var verdict fate
		err := test.Call("Oracle.Ask", step, &verdict)
		switch verdict {
		case crash:
			panic("injected crash " + step.Point())
		case fail:
			return errors.New("injected failure " + step.Point())
		default:
			return err
		}
	})
	return steps.Serve(ctx, configFile, log, func(services actors.Services) actors.Services {
		return hook.Wrap(safeguard(os.Getenv(removedVariable)).removeFrom(services))
	})
}

// Oracle is exported for net/rpc.
type Oracle func(steps.Step) fate

func (o Oracle) Ask(step steps.Step, verdict *int) error {
	*verdict = int(o(step))
	return nil
}

func serveOracle(t *testing.T, oracle Oracle) (path string) {
	server, path := rpc.NewServer(), filepath.Join(ovsdbtest.Dir(t), "oracle")
	require.NoError(t, server.Register(oracle))
	listener, err := net.Listen("unix", path)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go acceptAll(listener, func(conn net.Conn) { server.ServeConn(conn) })
	return path
}

func acceptAll(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go serve(conn)
	}
}
