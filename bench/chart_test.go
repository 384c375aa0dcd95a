package bench

import (
	"fmt"
	"html"
	"strings"
)

// bar is one way's cold and warm times, under the title of its work.
type bar struct {
	title string
	outcome
}

// chart draws the bars as SVG, all on one scale.
func chart(bars []bar) string {
	const width, left, right, thickness = 720, 200, 110, 14
	longest := 0.0
	for _, b := range bars {
		longest = max(longest, b.cold.seconds, b.warm.seconds)
	}
	var body strings.Builder
	y, title := 0, ""
	for _, b := range bars {
		if b.title != title {
			title, y = b.title, y+36
			fmt.Fprintf(&body, `<text x="12" y="%d" font-weight="bold">init: %s</text>`+"\n", y-12, html.EscapeString(title))
		}
		colour := "#6e7781"
		if b.way == withTfcache {
			colour = "#0969da"
		}
		fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-8, y+thickness+5, html.EscapeString(string(b.way)))
		for i, s := range []sample{b.cold, b.warm} {
			length := s.seconds / longest * (width - left - right)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s" opacity="%.1f"/>`, left, y, length, thickness, colour, 1-0.4*float64(i))
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s %s</text>`+"\n", left+length+6, y+thickness-2, seconds(s), []string{"cold", "warm"}[i])
			y += thickness + 2
		}
		y += 8
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+8, body.String())
}
