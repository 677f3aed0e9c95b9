<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="7" failures="0" errors="0" time="1.374412">
	<testsuite tests="3" failures="0" time="0.562000" name="example.com/shop/nested" timestamp="2026-12-26T07:07:00Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.com/shop/nested" name="TestA/b/c" time="0.500000"></testcase>
		<testcase classname="example.com/shop/nested" name="TestA/b" time="0.510000"></testcase>
		<testcase classname="example.com/shop/nested" name="TestA" time="0.510000"></testcase>
	</testsuite>
	<testsuite tests="4" failures="0" time="0.549000" name="example.com/shop/parallel" timestamp="2026-12-26T07:07:01Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.com/shop/parallel" name="TestA/x" time="0.500000"></testcase>
		<testcase classname="example.com/shop/parallel" name="TestA/y" time="0.500000"></testcase>
		<testcase classname="example.com/shop/parallel" name="TestA/z" time="0.510000"></testcase>
		<testcase classname="example.com/shop/parallel" name="TestA" time="0.000000"></testcase>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.000000" name="example.com/shop/untested" timestamp="2026-12-26T07:07:01Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
	</testsuite>
</testsuites>