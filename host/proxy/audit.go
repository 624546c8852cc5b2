package proxy

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

// lostSecretPatience is how long a change waits for a secret that the directory has lost.
const lostSecretPatience = 10 * time.Second

// auditor is the part of the actor that keeps lost and damaged files away from HAProxy, and mends them.
type auditor struct {
	auditedAt time.Time
	// postponedAt is when a change began to wait for a lost secret.
	postponedAt time.Time
}

// audit mends the directory before HAProxy needs it, and has the daemon asked for the secrets that are lost.
func (a *actor) audit() {
	if a.process != nil && time.Since(a.auditedAt) < auditInterval {
		return
	}
	a.auditedAt = time.Now()
	a.failed(errors.Join(a.directory.restore(), a.saveRecord()))
	if len(a.missing(a.record.Wanted)) > 0 { // The order may hold them already.
		a.orderTaken = false
		a.orderErr = a.takeOrder()
	}
	toLoad := a.record.Next
	if toLoad == nil && a.process == nil {
		toLoad = a.record.Serving
	}
	if len(a.missing(planned(toLoad))) > 0 || len(a.missing(a.record.Wanted)) != len(a.lacking) {
		a.stale = true
	}
}

func (a *actor) missing(proxy *messages.Proxy) []messages.SecretID {
	return slices.DeleteFunc(secretsOf(proxy), a.hasSecret)
}

func planned(plan *haproxy.Plan) *messages.Proxy {
	if plan == nil {
		return nil
	}
	return &plan.Proxy
}

func secretsOf(proxy *messages.Proxy) (ids []messages.SecretID) {
	if proxy != nil {
		haproxy.Secrets(*proxy, func(id messages.SecretID, _ messages.Object) { ids = append(ids, id) })
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// awaitingLostSecret holds a new plan back while HAProxy serves with a secret that the directory has lost.
// That plan would close the secret's listener, which is worth it only for a change that cannot wait any longer.
func (a *actor) awaitingLostSecret() bool {
	isLacking := func(id messages.SecretID) bool { return slices.Contains(a.lacking, id) }
	if !a.stale || a.process == nil || !slices.ContainsFunc(secretsOf(planned(a.record.Serving)), isLacking) {
		a.postponedAt = time.Time{}
		return false
	}
	if a.postponedAt.IsZero() || !changeIsDue(*a.record.Wanted, *a.record.Serving) {
		a.postponedAt = time.Now()
	}
	return time.Since(a.postponedAt) < lostSecretPatience
}

// changeIsDue reports whether a new plan could serve more of the specification than this one does.
func changeIsDue(wanted messages.Proxy, serving haproxy.Plan) bool {
	wanted.Listeners, wanted.Pools = serving.Proxy.Listeners, serving.Proxy.Pools // The revision stands for these.
	return !reflect.DeepEqual(wanted, serving.Proxy) ||
		slices.ContainsFunc(serving.Rejected, func(r messages.Rejection) bool { return r.AwaitsSecret })
}

// enclosed makes HAProxy refuse the configuration if its end is cut off. The part that is left could
// otherwise be valid, and lack a policy.
func enclosed(config haproxy.Config) haproxy.Config {
	config.Text = ".if 1\n" + config.Text + ".endif\n"
	return config
}

// verify checks every file from which HAProxy learns what to block.
func (a *actor) verify(plan *haproxy.Plan, config haproxy.Config) error {
	damaged := func(name string) error {
		a.auditedAt = time.Time{}
		return fmt.Errorf("%s in %s is lost or damaged", name, a.directory.path)
	}
	if !a.directory.holds(haproxy.ConfigFile, enclosed(config).Text, forHAProxy) {
		return damaged(haproxy.ConfigFile)
	}
	for name := range config.Files {
		if !a.directory.has(name) {
			return damaged(name)
		}
	}
	if missing := a.missing(&plan.Proxy); len(missing) > 0 {
		return damaged(haproxy.SecretFile(missing[0]))
	}
	return nil
}

// vetWorker ends HAProxy if its new worker may have read damaged files. They can be damaged while it
// loads them, and nothing has checked them if someone else has asked for the reload.
func (a *actor) vetWorker() error {
	err := errors.New("no configuration is known")
	for _, plan := range []*haproxy.Plan{a.record.Next, a.record.Serving} {
		if config, renderErr := a.render(plan); plan != nil && renderErr == nil && config.Digest == a.running {
			if err = a.verify(plan, config); err == nil {
				return nil
			}
		}
	}
	a.stop()
	return fmt.Errorf("HAProxy's new worker cannot be trusted, and is replaced: %w", err)
}
