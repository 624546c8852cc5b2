package scenarios

import (
	"bytes"
	"context"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
)

// controller is a host and its daemon.
type controller struct {
	*cloud.Host
	// stop drains a daemon that start began.
	stop func()

	test *testing.T
	log  logBuffer
	hook atomic.Pointer[steps.Hook]
}

func newController(t *testing.T, host *cloud.Host) *controller {
	c := &controller{Host: host, test: t}
	c.onStep(func(steps.Step) error { return nil })
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the end of the daemon's log:\n%s", c.log.tail())
		}
	})
	return c
}

// start runs the daemon in this process, and waits until it is ready.
func (c *controller) start() {
	c.launch()
	c.AwaitReady()
}

func (c *controller) launch() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(c.test, c.serve(ctx)) })
	c.stop = func() {
		cancel()
		running.Wait()
	}
	c.test.Cleanup(c.stop)
}

func (c *controller) serve(ctx context.Context) error {
	hook := steps.Hook(func(step steps.Step) error { return (*c.hook.Load())(step) })
	return steps.Serve(ctx, c.ConfigFile, zerolog.New(&c.log), hook.Wrap)
}

// spawn runs the daemon in a process of its own, without hooks, and waits until it is ready.
func (c *controller) spawn() *cloud.Process {
	self, err := os.Executable()
	require.NoError(c.test, err)
	process := c.Serve(self, &c.log, daemonVariable+"=1")
	c.AwaitReady()
	return process
}

// onStep replaces the hook.
func (c *controller) onStep(hook steps.Hook) { c.hook.Store(&hook) }

// onceBefore runs something just before the actors next make this call.
func (c *controller) onceBefore(call steps.Call, run func()) {
	once := sync.OnceFunc(run)
	c.onStep(func(step steps.Step) error {
		if step.Call == call && !step.After {
			once()
		}
		return nil
	})
}

// count returns how often the actors have made a call since.
func (c *controller) count(call steps.Call) func() int {
	var calls atomic.Int64
	c.onStep(func(step steps.Step) error {
		if step.Call == call && !step.After {
			calls.Add(1)
		}
		return nil
	})
	return func() int { return int(calls.Load()) }
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) tail() string {
	lines := strings.SplitAfter(b.String(), "\n")
	return strings.Join(lines[max(0, len(lines)-25):], "")
}
