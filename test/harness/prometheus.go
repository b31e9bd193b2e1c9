package harness

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Prometheus starts the Prometheus on PATH on loopback, with nothing to scrape, and returns its URL. It skips the test if there is none.
// It scrapes any targets, given as HOST:PORT, each second.
func Prometheus(t testing.TB, targets ...string) (url string) {
	if _, err := exec.LookPath("prometheus"); err != nil {
		t.Skip("prometheus is not on PATH")
	}
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	config := filepath.Join(dir, "config")
	require.NoError(t, os.WriteFile(config, []byte("scrape_configs: [{job_name: test, scrape_interval: 1s, static_configs: [{targets: ["+strings.Join(targets, ", ")+"]}]}]"), 0o600))
	cmd := exec.Command("prometheus", "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", "127.0.0.1:0")
	cmd.Stderr = log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		text, _ := os.ReadFile(log.Name())
		address := regexp.MustCompile(`address=(127\.0\.0\.1:[1-9]\d*)`).FindSubmatch(text)
		require.NotNil(t, address, "%s", text)
		url = "http://" + string(address[1])
		response, err := http.Get(url + "/-/ready")
		require.NoError(t, err)
		defer response.Body.Close()
		require.Equal(t, http.StatusOK, response.StatusCode)
	}, 2*time.Minute, 50*time.Millisecond)
	return url
}
