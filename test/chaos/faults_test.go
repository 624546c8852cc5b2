package chaos

import (
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
)

const (
	neutronTimeout = time.Second
	longestDelay   = 200 * time.Millisecond
	socketHang     = 2 * longestDelay
)

// disturbStep decides the fate of each call that a daemon's actors make.
func (c *controller) disturbStep(d dice) func(steps.Step) fate {
	return func(step steps.Step) fate {
		switch roll := 100 * d.Float64(); {
		case c.storm.Err() != nil:
		case roll < 0.08:
			c.restart(syscall.SIGKILL, "daemon: killed "+step.Point(), step.LoadBalancerID)
		case step.Call == steps.Append && (roll < 2 || step.After): // no actor makes this call, and it has no reply to lose
		case roll < 2 && c.crashes.spend(step.LoadBalancerID):
			c.history.fault("actor: crashed "+step.Point(), c.name, step.LoadBalancerID)
			return crash
		case roll < 3:
			c.history.fault("call: failed "+step.Point(), c.name, step.LoadBalancerID)
			return fail
		}
		return proceed
	}
}

// crashBudget keeps the crashes of one request below the number at which it is meant to end in ERROR.
type crashBudget struct {
	mu   sync.Mutex
	left map[string]int // by load balancer
	// Crashes in calls that name no load balancer can only be kept apart.
	lastUnnamed time.Time
}

func newCrashBudget() *crashBudget { return &crashBudget{left: map[string]int{}} }

func (b *crashBudget) allow(loadBalancerID string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.left[loadBalancerID] = 2
}

func (b *crashBudget) spend(loadBalancerID string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if loadBalancerID == "" {
		apart := time.Since(b.lastUnnamed) > time.Second/4
		if apart {
			b.lastUnnamed = time.Now()
		}
		return apart
	}
	left, used := b.left[loadBalancerID]
	if used {
		b.left[loadBalancerID]--
	}
	return left > 0 || !used
}

// disturbCommit runs between the driver's answer and the end of Octavia's transaction.
func (r *round) disturbCommit(d dice, loadBalancerID string) error {
	switch {
	case d.percent(8):
		r.history.fault("octavia: commit late", loadBalancerID)
		time.Sleep(d.upTo(longestDelay))
	case d.percent(2):
		r.history.fault("octavia: request rolled back", loadBalancerID)
		time.Sleep(d.upTo(longestDelay / 10))
		return errRolledBack
	}
	return nil
}

func (r *round) disturbServices(d dice) cloud.Interceptor {
	chances := map[cloud.Service]float64{cloud.NeutronAPI: 12, cloud.StatusSocket: 10, cloud.GetSocket: 4, cloud.OctaviaAPI: 2, cloud.Keystone: 5}
	return func(call cloud.Call, serve func()) error {
		what := fmt.Sprint(call.Method, " ", call.URL, " ", string(call.Body))
		if call.Service == cloud.StatusSocket {
			r.statuses.RLock()
			defer r.statuses.RUnlock()
		}
		noted := func() {
			if serve(); call.Service == cloud.StatusSocket || call.Service == cloud.NeutronAPI && call.Method != http.MethodGet {
				r.history.note("%s took %s", call.Service, what)
			}
		}
		if r.storm.Err() != nil || !d.percent(chances[call.Service]) {
			noted()
			return nil
		}
		return r.misbehave(d, call, noted, func(how string) { r.history.fault(fmt.Sprint(call.Service, ": ", how), what) })
	}
}

func (r *round) misbehave(d dice, call cloud.Call, serve func(), fault func(string)) error {
	switch roll := d.IntN(20); {
	case roll < 4 && (call.Service == cloud.GetSocket || call.Method == http.MethodGet):
		return answerWrongly(d, call, serve, fault)
	case roll < 3 && call.Service == cloud.StatusSocket:
		fault("failed halfway")
		report := call.Report()
		delete(report, messages.KindLoadBalancer)
		if d.percent(50) {
			delete(report, messages.KindListener)
			delete(report, messages.KindPool)
		}
		_ = r.cloud.Octavia.Merge(report) // the reply is an error either way
		return cloud.HTTPError(http.StatusInternalServerError)
	case roll < 6:
		fault("failed")
		return cloud.HTTPError(http.StatusServiceUnavailable)
	case roll < 11:
		fault("reply lost")
		serve()
		return cloud.ErrHangUp
	case roll < 14:
		fault("answered late")
		serve()
		time.Sleep(d.upTo(longestDelay))
	case roll < 18:
		fault("acted late")
		time.Sleep(d.upTo(longestDelay))
		serve()
	case call.Service == cloud.NeutronAPI:
		fault("hung, and acted after the caller had given up")
		time.Sleep(neutronTimeout + d.upTo(longestDelay))
		serve()
	default:
		fault("hung")
		time.Sleep(socketHang)
		return cloud.ErrHangUp
	}
	return nil
}

func (r *round) harassDaemons(d dice) {
	for r.pause(d.upTo(3 * time.Second)) {
		switch c := pick(d, r.controllers...); {
		case r.takeover && d.percent(30):
			c.lose(d)
		case r.takeover && d.percent(50):
			c.returnWithOldJournal(d)
		case d.percent(20):
			c.restart(syscall.SIGTERM, "daemon: told to stop")
		default:
			c.restart(syscall.SIGKILL, "daemon: killed at any moment")
		}
	}
}

func (r *round) harassLeaders(d dice) {
	for r.pause(time.Second + d.upTo(4*time.Second)) {
		database, name := r.cloud.NB, "northbound"
		if d.percent(30) {
			database, name = r.cloud.SB, "southbound"
		}
		leader := database.Servers.Leader()
		harm, heal, how := leader.Kill, leader.Start, "killed"
		if d.percent(50) {
			harm, heal, how = leader.Freeze, leader.Thaw, "frozen"
		}
		r.history.fault("raft: " + name + " leader " + how)
		harm()
		r.pause(d.upTo(3 * time.Second))
		heal()
	}
}

func (r *round) harassNetwork(d dice) {
	harassed := map[string]time.Time{}
	for r.pause(d.upTo(400 * time.Millisecond)) {
		c := pick(d, r.controllers...)
		// A chain of these faults would stall a daemon for longer than settle_time, which a takeover does not allow for.
		if r.takeover && time.Since(harassed[c.name]) < 2*settleTime {
			continue
		}
		harassed[c.name] = time.Now()
		switch nb, either := c.relays[0], pick(d, c.relays...); d.IntN(4) {
		case 0:
			r.history.fault("ovsdb: connection cut", c.name)
			either.cut()
		case 1:
			r.history.fault("ovsdb: transactions held back", c.name)
			nb.up.hold(d.upTo(longestDelay))
		default:
			r.history.fault("ovsdb: updates held back", c.name)
			pick(d, nb, either).down.hold(d.upTo(2 * longestDelay))
		}
	}
}

// damageRows is an operator with ovn-nbctl.
func (r *round) damageRows(d dice) {
	for r.pause(d.upTo(2 * time.Second)) {
		rows := r.cloud.Balancers()
		if len(rows) == 0 {
			continue
		}
		row := pick(d, rows...)
		r.ledger.doubt(row.Name)
		switch is := ovsdb.Is(row.UUID); d.IntN(3) {
		case 0:
			r.history.fault("rows: deleted by hand", row.Name)
			r.cloud.NB.Commit(ovsdb.Delete("Load_Balancer", is))
		case 1:
			r.history.fault("rows: vips emptied by hand", row.Name)
			r.cloud.NB.Commit(ovsdb.Update("Load_Balancer", is, ovsdb.Row{"vips": ovsdb.Map{}}))
		default:
			r.history.fault("rows: listener added by hand", row.Name)
			r.cloud.NB.Commit(ovsdb.Mutate("Load_Balancer", is, ovsdb.Mutation{"external_ids", "insert", ovsdb.Map{"listener_stray": "9:"}}))
		}
	}
}
