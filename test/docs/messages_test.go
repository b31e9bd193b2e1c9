package docs_test

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// quotedMessage matches the first cell of a table's row.
var quotedMessage = regexp.MustCompile("(?m)^\\| `([^`]+)` \\|")

func TestEveryMessageInTroubleshootingIsOneThatSlipwayGives(t *testing.T) {
	var source strings.Builder
	for _, file := range slices.Concat(filesUnder(t, "internal"), filesUnder(t, "pkg"), filesUnder(t, "templates/install")) {
		if !strings.HasSuffix(file, "_test.go") && !strings.Contains(file, "/testdata/") {
			source.WriteString(read(t, path.Join(root, file)))
		}
	}
	// A long message is written as a sum of strings.
	joined := regexp.MustCompile(`"\s*\+\s*"`).ReplaceAllString(source.String(), "")

	messages := quotedMessage.FindAllStringSubmatch(read(t, path.Join(root, "docs/troubleshooting/messages.md")), -1)
	require.NotEmpty(t, messages)
	for _, message := range messages {
		assert.True(t, strings.Contains(joined, message[1]), "no source file has the message %q", message[1])
	}
}
