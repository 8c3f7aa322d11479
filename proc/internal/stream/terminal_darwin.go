package stream

import "golang.org/x/sys/unix"

const getTermiosRequest, setTermiosRequest = unix.TIOCGETA, unix.TIOCSETA
