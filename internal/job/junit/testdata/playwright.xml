<testsuites id="" name="" tests="3" failures="0" skipped="0" errors="0" time="18.578037000000002">
<testsuite name="pw/a.spec.js" timestamp="2026-12-26T07:06:32.558Z" hostname="" tests="3" failures="0" skipped="0" time="3.504" errors="0">
<testcase name="naps 1" classname="pw/a.spec.js" time="1.711">
</testcase>
<testcase name="naps 2" classname="pw/a.spec.js" time="1.562">
</testcase>
<testcase name="shared" classname="pw/a.spec.js" time="0.231">
</testcase>
</testsuite>
</testsuites>