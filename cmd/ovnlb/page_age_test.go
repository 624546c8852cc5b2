package main

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/ovn"
	"ovnlb/test/cloud"
)

// newLongPage has more load balancers than fit on a screen. The last one has members of its own. Its daemon holds
// no lock if another is to run.
func newLongPage(t *testing.T, standby bool) (s *site, daemon *cloud.Process, b *browser, last *cloud.LoadBalancer) {
	s = newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0"})
	if standby {
		holder := s.NewHost(nil)
		holder.Serve(os.Args[0], nil, s.environment...)
		s.until(func() bool {
			var status ovn.Status
			return holder.Get("/readyz", &status) == nil && status.HoldsNorthLock() && status.HoldsSouthLock()
		})
	}
	daemon = s.serve()
	for i := range 9 {
		s.servers = s.Neutron.AddServers(s.home, 3)
		last = s.web(fmt.Sprint("shop-", i))
	}
	b = newBrowser(t)
	b.resize(1000, 600)
	b.open("http://" + s.webAddress())
	b.expect("#statuses", "Online ?9")
	b.expect("#databases", map[bool]string{false: "Northbound: holds", true: "Northbound: standing by Southbound: standing by"}[standby])
	return s, daemon, b, last
}

func TestAFailureAppearsAndTheSelectionFocusAndPlaceStay(t *testing.T) {
	for name, standby := range map[string]bool{"lock holder": false, "standby": true} {
		t.Run(name, func(t *testing.T) {
			s, _, b, last := newLongPage(t, standby)
			place := func(id string) (top float64) {
				b.evaluate(&top, `document.querySelector(arguments[0]).getBoundingClientRect().top`, `[data-key="`+id+`"]`)
				return top
			}
			b.evaluate(nil, `(document.querySelector("#background summary").focus(), scrollTo(0, 1e6),
				getSelection().selectAllChildren(document.querySelector("article:last-child dd code")))`)

			s.failProbe(last, 1)

			b.expect("article:first-child", "^shop-8 DEGRADED .* ERROR No traffic: its probe has been failing")
			var selected, focused string
			b.evaluate(&selected, "getSelection().toString()")
			b.evaluate(&focused, "document.activeElement.tagName")
			assert.Equal(t, []string{last.ID, "SUMMARY"}, []string{selected, focused})
			assert.True(t, b.inView("article:first-child dd code"))

			// A reader of another card is not carried along when this one goes back to its place.
			b.evaluate(nil, `(getSelection().empty(), document.activeElement.blur(), document.querySelector("article:nth-child(5)").scrollIntoView())`)
			var read string
			b.evaluate(&read, `document.querySelector("article:nth-child(5)").dataset.key`)
			before := place(read)
			s.Probe("online", cloud.Backend{Server: s.servers[1], Port: 8080, Protocol: "tcp"})
			b.expect("article:last-child", "^shop-8 ONLINE")
			assert.InDelta(t, before, place(read), 1)
		})
	}
}

func TestEachOutageIsInViewWithinTenSeconds(t *testing.T) {
	for name, standby := range map[string]bool{"lock holder": false, "standby": true} {
		t.Run(name, func(t *testing.T) {
			s, daemon, b, _ := newLongPage(t, standby)
			signal := func(signal syscall.Signal) func() {
				return func() { require.NoError(t, syscall.Kill(daemon.PID(), signal)) }
			}
			var mend func()
			released := make(chan struct{})
			hangOctavia := func() {
				remove := s.Intercept(func(call cloud.Call, serve func()) error {
					if call.Service == cloud.OctaviaAPI {
						<-released
					}
					serve()
					return nil
				})
				mend = func() { remove(); close(released) }
			}
			north, south := s.NB.Servers[0], s.SB.Servers[0]
			for i, c := range []struct {
				name, warning string
				begin, end    func()
			}{
				{"Octavia hung", "without Octavia's API", hangOctavia, func() { mend() }},
				{"Octavia stopped", "without Octavia's API", func() { mend = s.Break(cloud.OctaviaAPI, cloud.ErrHangUp) }, func() { mend() }},
				{"Northbound hung", "out of date.*OVN's databases", north.Freeze, north.Thaw},
				{"Southbound hung", "out of date.*OVN's databases", south.Freeze, south.Thaw},
				{"daemon hung", "out of date.*does not answer", signal(syscall.SIGSTOP), signal(syscall.SIGCONT)},
				{"Southbound stopped", "out of date.*Southbound database is not connected", south.Kill, south.Start},
				{"Northbound stopped", "out of date.*Northbound database is not connected", north.Kill, north.Start},
				{"daemon stopped", "out of date.*cannot be reached", signal(syscall.SIGKILL), nil},
			} {
				s.until(func() bool { return len(b.texts("#doubts .notice")) == 0 && b.green() > 0 })
				b.resize([]int{1000, 360}[i%2], 600)
				b.evaluate(nil, "scrollTo(0, arguments[0])", []int{1e6, 700, 0}[i%3])
				began := time.Now()

				c.begin()

				b.expect("#doubts .notice", c.warning)
				t.Logf("%s: %.1f s", c.name, time.Since(began).Seconds())
				assert.Less(t, time.Since(began), 10*time.Second, c.name)
				assert.True(t, b.inView("#doubts .notice") && b.inView("#age"), c.name)
				if i < 2 {
					assert.NotContains(t, b.texts("#cards")[0], "ACTIVE", c.name)
				} else {
					assert.Zero(t, b.green(), c.name)
				}
				if c.end != nil {
					c.end()
				}
			}
			assert.NotContains(t, b.texts("#cards")[0], "not connected")
			b.evaluate(nil, "scrollTo(0, 700)")
			b.assertFits("old")
		})
	}
}

func TestWithoutNorthboundThePageDoesNotSayThatThereIsNothing(t *testing.T) {
	s := newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0"})
	s.NB.Servers[0].Kill()
	defer s.NB.Servers[0].Start()
	s.start()
	b := newBrowser(t)
	b.open("http://" + s.webAddress())

	b.expect(".empty", "unknown until the Northbound database is connected")
	b.expect("#age", "Age unknown")
	for _, command := range []string{"usage", "expiring"} {
		output, status := s.run(command)
		assert.Equal(t, 1, status)
		assert.Contains(t, output, "the Northbound database is not connected")
	}
}
