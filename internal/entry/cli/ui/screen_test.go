package ui

import (
	"strings"
	"testing"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
)

func TestAScreenErasesExactlyWhatItDrew(t *testing.T) {
	var out strings.Builder
	width := 11
	s := &screen{out: &out, size: func() (int, int) { return width, 4 }, colours: colorprofile.ASCII}
	draw := func(frame string) string {
		out.Reset()
		s.draw(func(int, int) string { return frame })
		return strings.NewReplacer(ansi.EraseLineRight, "", ansi.EraseScreenBelow, "|").Replace(out.String())
	}
	assert.Equal(t, "\rone\n|", draw("one"))
	assert.Equal(t, "\r"+ansi.CursorUp(1)+"much too …\n2\n3\n|", draw("much too long a line\n2\n3\n4\n5"))
	width = 6
	assert.Equal(t, "\r"+ansi.CursorUp(4)+"|", draw(""), "the first line has wrapped")
	assert.NotContains(t, draw("\x1b[31mred\x1b[m"), "31", "NO_COLOR")
}

func TestMessagesWrapAtSpacesOnly(t *testing.T) {
	assert.Equal(t, []string{"error: pod", "       web-5d9-x2", "       is [2J", "       down", "         since", "         noon"},
		hangingIndent("error: ", "pod web-5d9-x2 is\x1b[2J down\n  since noon", 17))
	assert.Equal(t, []string{`error: "a  b" is`, "       bad"}, hangingIndent("error: ", "\"a  b\" is\nbad\n", 0))
}

func TestATableWrapsBetweenItsColumns(t *testing.T) {
	rows := [][]string{{"NAME", "STATE", "PLATFORM", "AGE"}, {"shop-eu", "Ready", "base@1.0.0", "5m"}}
	assert.Equal(t, []string{"NAME      STATE   PLATFORM     AGE", "shop-eu   Ready   base@1.0.0   5m"}, fitTable(rows, 34))
	assert.Equal(t, []string{"NAME      STATE", "    PLATFORM     AGE", "shop-eu   Ready", "    base@1.0.0   5m"}, fitTable(rows, 24))
	assert.Equal(t, []string{"NAME", "    NOTE", "shop", "    has the target", "    already"},
		fitTable([][]string{{"NAME", "NOTE"}, {"shop", "has the target already"}}, 20))
}
