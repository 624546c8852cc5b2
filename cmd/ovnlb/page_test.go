package main

import (
	"context"
	"flag"
	"html"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

var screenshot = flag.String("screenshot", "", "save a picture of the page to this `file`")

// browse returns what Chromium prints once the page's script has run.
func browse(t *testing.T, url, action string) string {
	arguments := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + ovsdbtest.Dir(t),
		"--virtual-time-budget=2000", "--window-size=1060,720", action, url,
	}
	if os.Geteuid() == 0 {
		arguments = append(arguments, "--no-sandbox") // it does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*ovsdbtest.Patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, "chromium", arguments...).Output()
	require.NoError(t, err)
	return string(output)
}

func TestPageDrawsLoadBalancersAndKeepsNamesAsText(t *testing.T) {
	const markup = `<script>document.title="run"</script><img src=x>`
	s := newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0", "ovnlb.features": "allowed_cidrs"})
	s.serve()
	shop := s.web("shop")
	floating, _ := s.Neutron.Associate(shop.PortID, s.router, s.public)
	s.failProbe(shop, 1)
	other := s.home.LoadBalancer()
	other.Name = markup
	other.Serve("UDP", 53, s.servers[0].Member(53), s.servers[1].Member(53))
	other.Serve("TCP", 22, s.servers[2].Member(22))
	s.finish(other, s.CreateLoadBalancer(other))
	s.finish(other, s.Update(other.Listeners[1].ID, cloud.Fields{"allowed_cidrs": []string{"192.0.2.0/24"}}))
	s.finish(other, s.Update(other.Pools[0].Members[1].ID, cloud.Fields{"admin_state_up": false}))
	url := "http://" + s.webAddress()

	document := browse(t, url, "--dump-dom")

	assert.Contains(t, document, "<h3>"+strings.ReplaceAll(html.EscapeString(markup), "&#34;", `"`)+"</h3>")
	assert.Contains(t, document, "<title>ovnlb</title>")
	assert.NotContains(t, document, "<img")
	for _, drawn := range []string{
		`data-status="DEGRADED"><span>VIP ` + shop.Address, "floating " + floating.Address,
		`data-status="ERROR"><span>` + s.servers[1].Address() + ":8080", `data-status="OFFLINE"><span>` + s.servers[1].Address() + ":53",
		"from 192.0.2.0/24", ">sweeper</td>", "holds the lock",
	} {
		assert.Contains(t, document, drawn)
	}
	if *screenshot != "" {
		browse(t, url, "--screenshot="+*screenshot)
	}
}
