package main

func Example() {
	main()
	// Output:
	// host    n  total
	// ----  ---  -----
	// a     200    500
	// b     100    250
}
