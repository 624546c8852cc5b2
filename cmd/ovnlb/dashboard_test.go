package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/cloud"
)

// Each query must give a number from a real daemon's metrics. One that names a metric or a label wrongly gives none.
func TestEveryQueryOfTheDashboardHasAnAnswer(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	text, err := os.ReadFile("../../docs/dashboard.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &dashboard))
	s := newShop(t)
	var input, queries []cloud.Fields
	for series, value := range s.completeScrape() {
		input = append(input, cloud.Fields{"series": series, "values": "0 " + value + "x3"})
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, cloud.Fields{
				"expr":      fmt.Sprintf("count((%s) >= 0) > bool 0", strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")),
				"eval_time": "3m", "exp_samples": []cloud.Fields{{"labels": "{}", "value": 1}},
			})
		}
	}
	require.NotEmpty(t, queries)

	test, err := json.Marshal(cloud.Fields{"tests": []cloud.Fields{{"interval": "1m", "input_series": input, "promql_expr_test": queries}}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "test.yml")
	s.write(path, string(test))
	output, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", path).CombinedOutput()
	assert.NoError(t, err, "%s", output)
}
