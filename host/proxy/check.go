package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/jail"
	"ovnlb/host/proxy/life"
	"ovnlb/messages"
)

// candidateFile is what `haproxy -c` reads. Its name ends in the real one's, which MakePlan looks for in the output.
const candidateFile = "candidate." + haproxy.ConfigFile

func (a *actor) makePlan(e life.MakePlan) {
	host, d := a.host, a.directory
	a.cancelPlan = a.begin(func(ctx context.Context) life.Event {
		present := map[messages.SecretID]bool{} // The plan asks again after each refusal, and each look reads the file.
		has := func(id messages.SecretID) bool {
			if !present[id] && d.hasSecret(id) {
				present[id] = true
			}
			return present[id]
		}
		plan, err := haproxy.MakePlan(*e.Wanted, e.Previous, haproxy.Environment{
			Limits: host.config.Limits, Has: has, ExpectsSecrets: e.ExpectsSecrets, Program: host.programIdentity(),
			Check: func(config haproxy.Config) error {
				if config.Checked == e.Running {
					return nil
				}
				return host.check(ctx, d, e.Wanted.Size, config, slices.Collect(maps.Keys(present)))
			},
		})
		return life.Planned{Plan: plan, Err: err}
	})
}

// programIdentity also changes when HAProxy is upgraded under a running agent, which asks for its version only once.
func (h *Host) programIdentity() string {
	status, err := os.Stat(h.config.Program)
	if err != nil {
		return ""
	}
	return fmt.Sprint(h.version, " ", status.Size(), " ", status.ModTime().UnixNano())
}

func (h *Host) check(ctx context.Context, d *directory, size messages.Size, config haproxy.Config, secrets []messages.SecretID) error {
	if err := h.checks.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.checks.Release(1)
	if err := d.install(candidateFile, config); err != nil {
		return err
	}
	output, passed, err := h.run(ctx, h.jail(d.uid, d.path, size), "-c", "-f", candidateFile)
	if err != nil || passed {
		return err
	}
	// A refusal is remembered, so one that a damaged file has caused must not be held against an object.
	if err := d.verify(secrets, candidateFile, config); err != nil {
		return err
	}
	return haproxy.Refusal(output)
}

// run waits for an HAProxy that has no network, and returns what it printed and whether it succeeded.
// One that stalls or is killed, as for lack of memory, gives an error, because it has refused nothing.
func (h *Host) run(ctx context.Context, cell jail.Jail, arguments ...string) (string, bool, error) {
	process, err := cell.Start(h.config.Program, arguments...)
	if err != nil {
		return "", false, err
	}
	for watch := life.WatchLoad(time.Now()); !watch.Stalled(); {
		select {
		case <-process.Ended():
			if process.ExitCode() < 0 {
				return "", false, errors.New("HAProxy was ended by a signal while it checked the configuration")
			}
			return process.TakeOutput(), process.ExitCode() == 0, nil
		case <-ctx.Done():
			return "", false, errors.Join(fmt.Errorf("waiting for HAProxy: %w", ctx.Err()), kill(process))
		case <-time.After(time.Second):
			watch = watch.Add(time.Now(), process.Activities())
		}
	}
	return "", false, errors.Join(errors.New("HAProxy has stalled while it checked the configuration"), kill(process))
}
