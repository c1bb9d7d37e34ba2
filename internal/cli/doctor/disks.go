package doctor

import (
	"github.com/dustin/go-humanize"

	"github.com/belay-run/belay/internal/apiv1"
)

const (
	// A disk counts as full with less than fullDisk free. It is low with less than lowDisk, or with less than a tenth
	// of its size, unless that is still ampleDisk or more.
	fullDisk  = 32 << 20
	lowDisk   = 512 << 20
	ampleDisk = 10 << 30
	// fullInodes is too few for an instance's files.
	fullInodes = 32
)

func checkDisks(r *report) {
	const fix = "Free some space there, or move --data-dir to a larger disk."
	const fixInodes = "Remove small files there; `du --inodes` finds them."
	var fullest *apiv1.Disk
	seen := map[[2]string]bool{}
	for _, m := range r.responding() {
		for _, d := range m.GetVitals().GetDisks() {
			// The parts of one process share a folder.
			network := m.GetVitals().GetNetwork()
			key := [2]string{network, d.GetPath()}
			if seen[key] {
				continue
			}
			seen[key] = network != ""
			if fullest == nil || d.GetFree() < fullest.GetFree() {
				fullest = d
			}
			machine := machineName(m)
			free, size := d.GetFree(), d.GetSize()
			switch inodes := d.GetInodes() > 0; {
			case d.GetProblem() != "":
				r.add(Failure, machine, "Put the data folder back, and restart belay there.",
					"%s cannot be measured: %s", d.GetPath(), d.GetProblem())
			case d.GetReadOnly():
				r.add(Failure, machine, "See `dmesg` for why, repair the file system and mount it for writing.",
					"%s is on a read-only file system", d.GetPath())
			case free < fullDisk:
				r.add(Failure, machine, fix, "%s is full: %s of %s is free",
					d.GetPath(), humanize.IBytes(free), humanize.IBytes(size))
			case inodes && d.GetFreeInodes() < fullInodes:
				r.add(Failure, machine, fixInodes, "%s has run out of inodes: %d of %d are free",
					d.GetPath(), d.GetFreeInodes(), d.GetInodes())
			case free < lowDisk || free < min(size/10, ampleDisk):
				r.add(Warning, machine, fix, "%s is low on space: %s of %s is free",
					d.GetPath(), humanize.IBytes(free), humanize.IBytes(size))
			case inodes && d.GetFreeInodes() < d.GetInodes()/20:
				r.add(Warning, machine, fixInodes, "%s is low on inodes: %d of %d are free",
					d.GetPath(), d.GetFreeInodes(), d.GetInodes())
			}
		}
	}
	if fullest != nil {
		r.passed("every data folder has at least %s free", humanize.IBytes(fullest.GetFree()))
	}
}
