package scenarios

import (
	"context"
	"flag"
	"os"
	"testing"

	"github.com/rs/zerolog"

	"ovnlb/test/chaos/steps"
)

// With this in its environment, the test binary is a daemon that can be killed.
const daemonVariable = "OVNLB_SCENARIO_DAEMON"

func TestMain(m *testing.M) {
	if os.Getenv(daemonVariable) != "" {
		log := zerolog.New(os.Stderr)
		log.Fatal().Err(steps.Serve(context.Background(), os.Args[len(os.Args)-1], log, nil)).Send()
	}
	_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line still overrides this
	os.Exit(m.Run())
}
