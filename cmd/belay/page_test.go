package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")

// untilOutput runs a block that never ends, until it has printed something.
const untilOutput = `: > followed
set -m
{
%s} > followed &
set +m
while [ ! -s followed ]; do kill -0 $!; [ $SECONDS -lt 180 ]; sleep 0.02; done
kill -- -$!
cat followed
`

func (s *script) page(args []string) {
	text, err := os.ReadFile("../../docs/" + args[0])
	s.Check(err)
	commands := "set -euo pipefail\n"
	for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(block[1], `"follow": true`) {
			block[1] = fmt.Sprintf(untilOutput, block[1])
		}
		commands += block[1] + "echo\n"
	}
	s.Check(os.WriteFile(s.MkAbs(args[1]), []byte(commands), 0o600))
}
