package timeout

func createProcessGroup() {}
