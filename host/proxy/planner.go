package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

// candidateFile is what `haproxy -c` reads. Its name ends in the real one's, which Settle looks for in the output.
const candidateFile = "candidate." + haproxy.ConfigFile

// secretPatience is how long a listener or a pool keeps its earlier, laxer authentication while the
// secrets of the new one are on their way. After that it is closed until they come.
const secretPatience = 15 * time.Second

// planner is the part of the actor that turns specifications into plans that HAProxy takes.
type planner struct {
	orderTaken bool
	// stale means that the specification or the secrets have changed since the last plan.
	stale   bool
	lacking []messages.SecretID
	// askedAt is when a secret last joined those. The plan is made again when they are no longer expected.
	askedAt   time.Time
	expecting bool
	// planErr is why there is no plan for the specification, until the next attempt at planAt.
	planErr error
	planAt  time.Time
	// configs holds what the record's plans render as.
	configs map[*haproxy.Plan]haproxy.Config
}

func (a *actor) takeSpecification(wanted messages.Proxy) error {
	for id, secret := range wanted.Secrets {
		if name := haproxy.SecretFile(id); secret.ID() == id && !a.directory.has(name) {
			if err := a.directory.write(name, string(secret), forHAProxy); err != nil {
				return err
			}
			a.stale, a.planAt = true, time.Time{}
		}
	}
	wanted.Secrets = nil
	if reflect.DeepEqual(&wanted, a.record.Wanted) {
		return nil
	}
	before := a.record
	a.record.Wanted, a.stale, a.planAt = &wanted, true, time.Time{}
	a.record.RetiringSince = cmp.Or(a.record.RetiringSince, time.Now())
	if !wanted.Retiring {
		a.record.RetiringSince = time.Time{}
	}
	err := a.saveRecord()
	if err != nil {
		a.record = before
	}
	return err
}

func (a *actor) hasSecret(id messages.SecretID) bool {
	return messages.ValidID(string(id)) && a.directory.has(haproxy.SecretFile(id))
}

// askForSecrets reports at once, so that they travel while the ports are being bound.
func (a *actor) askForSecrets() {
	if !a.stale {
		return
	}
	var lacking []messages.SecretID
	haproxy.Secrets(*a.record.Wanted, func(id messages.SecretID, _ messages.Object) {
		if !a.hasSecret(id) && !slices.Contains(lacking, id) {
			lacking = append(lacking, id)
		}
	})
	if slices.ContainsFunc(lacking, func(id messages.SecretID) bool { return !slices.Contains(a.lacking, id) }) {
		a.askedAt = time.Now()
	}
	if a.lacking = lacking; len(lacking) > 0 {
		a.report()
	}
}

func (a *actor) plan() {
	expecting := len(a.lacking) > 0 && time.Since(a.askedAt) < secretPatience
	a.stale, a.expecting = a.stale || a.expecting && !expecting, expecting
	if !a.stale || time.Now().Before(a.planAt) {
		return
	}
	var previous haproxy.Plan
	if a.record.Serving != nil {
		previous = *a.record.Serving
	}
	judge := haproxy.Environment{Limits: a.config.Limits, Has: a.hasSecret, ExpectsSecrets: expecting, Check: a.check}
	plan, err := haproxy.MakePlan(*a.record.Wanted, previous, judge)
	if err == nil {
		a.record.Next = &plan
		err = a.saveRecord()
	}
	if a.planErr, a.stale = err, err != nil; err != nil {
		a.planAt = time.Now().Add(5 * retryDelay)
		return
	}
	for _, rejection := range plan.Rejected {
		same := func(r messages.Rejection) bool { return r.Object == rejection.Object && r.Reason == rejection.Reason }
		if !rejection.AwaitsSecret && !slices.ContainsFunc(previous.Rejected, same) {
			a.metrics.rejected.Inc()
			a.self.Failed(&haproxy.Fault{Rejection: rejection})
		}
	}
}

func (a *actor) check(config haproxy.Config) error {
	if config.Digest == a.running {
		return nil
	}
	if err := a.install(config, candidateFile); err != nil {
		return err
	}
	if err := a.loading.Acquire(a.self.Context(), 1); err != nil {
		return err
	}
	defer a.loading.Release(1)
	output, passed, err := a.run(a.self.Context(), a.directory.uid, a.directory.path, "-c", "-f", candidateFile)
	if err != nil || passed {
		return err
	}
	return haproxy.Refusal(output)
}

// install writes a configuration under a name, with all the files that HAProxy reads beside it.
func (a *actor) install(config haproxy.Config, name string) (err error) {
	for name, content := range config.Files {
		if !a.directory.has(name) {
			err = errors.Join(err, a.directory.write(name, string(content), forHAProxy))
		}
	}
	err = errors.Join(err, a.directory.write(haproxy.StateFile, config.States(a.knownStates(config)), forHAProxy))
	return errors.Join(err, a.directory.write(name, config.Text, forHAProxy))
}

func (a *actor) render(plan *haproxy.Plan) (haproxy.Config, error) {
	if config, known := a.configs[plan]; known || plan == nil {
		return config, nil
	}
	config, err := haproxy.Render(plan.Proxy, a.config.Limits)
	if err != nil {
		return config, fmt.Errorf("rendering the configuration: %w", err)
	}
	a.configs = map[*haproxy.Plan]haproxy.Config{plan: config}
	return config, nil
}

// promote notes that HAProxy runs the next plan, and lets go of the secrets that nothing uses any more.
func (a *actor) promote(config haproxy.Config) error {
	a.record.Serving, a.record.Next, a.wiredAt = a.record.Next, nil, time.Time{}
	keep := map[string]bool{}
	for name := range config.Files {
		keep[name] = true
	}
	for _, proxy := range []messages.Proxy{*a.record.Wanted, a.record.Serving.Proxy} {
		haproxy.Secrets(proxy, func(id messages.SecretID, _ messages.Object) { keep[haproxy.SecretFile(id)] = true })
	}
	if err := a.saveRecord(); err != nil {
		return err
	}
	return a.directory.prune(keep)
}
