package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
	"ovnlb/test/pki"
)

// shop is an HTTPS load balancer on two hosts, whose certificate ends tomorrow.
type shop struct {
	*site
	lb     *cloud.LoadBalancer
	agents []*cloud.HostAgent
	policy *cloud.Policy
	// standby is a second controller, which holds no lock.
	standby *cloud.Host
}

func newShop(t *testing.T) *shop {
	s := &shop{site: newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0", "driver_agent.enabled_provider_agents": "ovn"})}
	fleet := s.NewFleet()
	s.Configure(fleet.Listen())
	s.standby, s.Provider = s.NewHost(fleet.Listen()), messages.ProviderOVNLB
	s.serve()
	s.agents = []*cloud.HostAgent{fleet.Add("net1"), fleet.Add("net2")}
	s.until(func() bool { return strings.Count(s.succeed("agents"), " live ") == 2 })

	s.lb = s.home.LoadBalancer()
	pool := s.lb.Serve("HTTP", 443)
	for i, server := range s.servers {
		pool.Members = append(pool.Members, server.Member(8080))
		pool.Members[i].Name = fmt.Sprint("web", i+1)
	}
	listener, identity := s.lb.Listeners[0], pki.NewAuthority(t, "authority").Issue("shop.example")
	s.lb.Name, listener.Name, pool.Name, pool.Algorithm, pool.Monitor = "shop", "front", "web", "ROUND_ROBIN", &cloud.Monitor{Type: "HTTP"}
	listener.Protocol, listener.CertificateRef = "TERMINATED_HTTPS", "ref"
	listener.Certificate = &cloud.Certificate{Certificate: string(identity.Public()), PrivateKey: string(identity.Private())}
	s.finish(s.lb, s.CreateLoadBalancer(s.lb))
	s.policy = &cloud.Policy{Name: "no-admin", Rules: []*cloud.Rule{{Type: "PATH", Compare: "STARTS_WITH", Value: "/admin"}}}
	s.finish(s.lb, s.CreatePolicy(listener.ID, s.policy))
	s.until(func() bool { return strings.Count(s.succeed("agents"), " serving ") == 2 })
	for _, agent := range s.agents {
		agent.Measure(map[string]messages.Activity{
			pool.Members[0].ID: {Requests: 600, Milliseconds: 12}, pool.Members[1].ID: {Requests: 600, Errors: 300, Milliseconds: 9},
			pool.Members[2].ID: {Requests: 600, Milliseconds: 14},
		})
	}
	return s
}

func TestAControllerWithNoLockSumsTheProxiesOnlyWhenAsked(t *testing.T) {
	s := newShop(t)
	s.standby.Serve(os.Args[0], nil, s.environment...)
	s.standby.AwaitReady()
	there := func(arguments ...string) string { return s.succeed(append(arguments, "--socket", s.standby.Socket)...) }
	s.until(func() bool {
		return strings.Count(there("agents"), " serving ") == 2 && strings.Contains(there("expiring"), "shop.example")
	})
	there("status")
	s.completeScrape()
	assert.Zero(t, s.agents[0].Questions())

	for _, command := range []string{"explain", "status"} {
		output := there(command, "https://shop.example/cart")
		assert.Contains(t, output, "last 120 s: 1200 requests, 600 errors, 0 queued, 0 in progress, 9 ms to answer\n")
		assert.Equal(t, 1, strings.Count(output, "STANDS OUT: 50% of its requests fail"), output)
		assert.NotContains(t, output, "from OVN")
	}
	assert.Equal(t, 2, s.agents[0].Questions())

	s.agents[0].Stall(true)
	assert.Contains(t, there("explain", "shop"), "600 requests, 300 errors, 0 queued, 0 in progress, 9 ms to answer; without the proxy on net1")
	s.agents[1].Stall(true)
	assert.Contains(t, there("explain", "shop"), "recent requests: unknown")
}

func TestCertificatesShowWithoutTheirKeysAndFireAnAlert(t *testing.T) {
	s := newShop(t)

	assert.Regexp(t, `(?m)Z +expiring +`+cloud.Tenant+" +"+s.lb.ID+` +shop .* certificate +shop.example$`, s.succeed("expiring"))
	assert.Equal(t, "Of 1 certificate in use, none expires within 0 days.\n", s.succeed("expiring", "--days", "0"))
	assert.Contains(t, s.succeed("status", "shop"), "certificate for shop.example: EXPIRES SOON, at ")
	assert.NotContains(t, s.succeed("status", "shop", "--json")+s.succeed("expiring", "--json")+s.log(), "-----")
	samples := s.completeScrape()
	s.assertAlerts(samples, samples, "OvnlbCertificateExpires")

	for _, agent := range s.agents {
		agent.Kill()
	}
	s.until(func() bool { return strings.Contains(s.succeed("expiring", "--days", "0"), " unknown ") })
}

func TestUsageDoesNotCallWhatIsNotCountedZero(t *testing.T) {
	s := newShop(t)
	s.agents[0].Carry(s.lb.Listeners[0].ID, 3)
	s.agents[1].Carry(s.lb.Listeners[0].ID, 4)
	s.Provider = ""
	s.web("direct")

	s.eventually(func(t *assert.CollectT) {
		assert.Regexp(t, cloud.Tenant+` +2 +2 +6 +2 +\d+ +7 +0 +0 +0 +1 listener\nOVN serves`, s.succeed("usage"))
	})
	mend := s.Break(cloud.OctaviaAPI, cloud.ErrHangUp)
	output, status := s.run("usage")
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "the traffic is unknown")
	mend()

	s.Provider = messages.ProviderOVNLB
	require.NoError(t, s.Delete(s.lb.ID))
	s.until(func() bool { return strings.Contains(s.succeed("usage", "--json"), `"traffic": null`) })
	assert.Regexp(t, ` +- +- +- +- +1 listener\n`, s.succeed("usage", "--project", cloud.Tenant))
}

func TestPageShowsNamesFiguresHostsAndEachErrorOnce(t *testing.T) {
	s := newShop(t)
	datagrams := s.home.LoadBalancer()
	datagrams.Name = "signalling"
	datagrams.Serve("SCTP", 2905, s.servers[0].Member(2905)).Algorithm = "ROUND_ROBIN"
	s.finish(datagrams, s.CreateLoadBalancer(datagrams))
	b := newBrowser(t)
	b.open("http://" + s.webAddress())

	b.expect("article > header", "^shop ONLINE ACTIVE certificate expiring a member stands out$", "^signalling ONLINE ACTIVE$")
	b.expect(".listener", "^Listener TERMINATED_HTTPS 443 front ONLINE", "^Listener SCTP 2905")
	b.expect(".certificate", "^Certificate shop.example expiring expires .*Z$")
	b.expect(".policy", "^Policy no-admin ")
	b.expect(".member", ":8080 web2 ONLINE 1,200 requests · 600 errors · 9 ms · 0 queued Stands out: 50% of its requests fail")
	b.assertFits("shop")
	if *screenshots != "" {
		s.until(func() bool { return len(b.texts("article .notice")) == 0 })
		b.resize(1200, 720)
		b.screenshot(filepath.Join(*screenshots, "page.png"))
	}

	rule := messages.Object{Kind: messages.KindRule, ID: s.policy.Rules[0].ID}
	for i, agent := range s.agents {
		agent.Shape(func(spec messages.Proxy, state *messages.ProxyState) {
			if spec.LoadBalancerID == s.lb.ID {
				state.Rejected = []messages.Rejection{{Object: rule, Reason: "a bad expression"}}
			} else if i == 1 {
				state.Up, state.Problem = false, "its port is not bound"
			}
		})
	}
	b.expect(".rule", "Rejected by a proxy: a bad expression")
	b.expect("#problems", "^1 load balancer lacks a proxy: signalling$")
	b.expect("#cards", "Proxy on net2 down [0-9.]+ its port is not bound")
	assert.Equal(t, 1, strings.Count(b.texts("body")[0], "a bad expression"))
	for _, command := range []string{"status", "explain"} {
		assert.Equal(t, 1, strings.Count(s.succeed(command, "shop"), "a bad expression"), command)
	}
	b.assertFits("troubles")
	b.open("http://" + s.webAddress() + "/?status=SHORT&search=net2")
	b.expect("#cards", "^signalling .*1 of 2 proxies serving")
	b.expect("#count", "of 1$")

	b.click(`#views [data-key="hosts"]`)
	b.expect("article", `^net1 live Zones none Memory [\d,]+ of 1,048,576 MiB reserved .* Proxies 2 `, "^net2 .* signalling down .*its port is not bound")
	b.assertFits("hosts")

	for _, agent := range s.agents {
		agent.Kill()
	}
	b.click(`#views [data-key="balancers"]`)
	b.expect("article > header", "last known", "last known")
	assert.Zero(t, b.green())
}

func TestPageShowsMigrations(t *testing.T) {
	s := newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0"})
	s.serve()
	lb := s.web("shop")
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.webAddress()}))
	mux.HandleFunc("/v1/migrations", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"migrations": [{"load_balancer_id": %q, "name": "shop", "project_id": "p", "from": "amphora",
			"phase": "moved", "since": "2030-01-02T13:00:00+01:00"}]}`, lb.ID)
	})
	front := httptest.NewServer(mux)
	t.Cleanup(front.Close)
	b := newBrowser(t)

	b.open("http://" + s.webAddress() + "/?view=migrations")
	b.expect(".empty", "No load balancer is being migrated")
	b.open(front.URL + "/?view=migrations")
	b.expect("article", "^shop moved From amphora Since 2030-01-02T12:00:00Z")
	b.click("h3 a")
	b.expect("article > header", "^shop ONLINE ACTIVE migration from amphora: moved")
}
