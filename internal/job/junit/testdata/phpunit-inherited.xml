<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="/builds/acme/shop/php" tests="5" assertions="4" errors="0" warnings="1" failures="0" skipped="0" time="0.612579">
    <testsuite name="Shop\BaseTest" file="/builds/acme/shop/php/BaseTest.php" tests="1" assertions="1" errors="0" warnings="0" failures="0" skipped="0" time="0.208052">
      <testcase name="testShared" class="Shop\BaseTest" classname="Shop.BaseTest" file="/builds/acme/shop/php/BaseTest.php" line="1" assertions="1" time="0.208052"/>
    </testsuite>
    <testsuite name="Shop\ChildTest" file="/builds/acme/shop/php/ChildTest.php" tests="3" assertions="3" errors="0" warnings="0" failures="0" skipped="0" time="0.403200">
      <testsuite name="Shop\ChildTest::testOwn" tests="2" assertions="2" errors="0" warnings="0" failures="0" skipped="0" time="0.201174">
        <testcase name="testOwn with data set #0" class="Shop\ChildTest" classname="Shop.ChildTest" file="/builds/acme/shop/php/ChildTest.php" line="1" assertions="1" time="0.100288"/>
        <testcase name="testOwn with data set #1" class="Shop\ChildTest" classname="Shop.ChildTest" file="/builds/acme/shop/php/ChildTest.php" line="1" assertions="1" time="0.100885"/>
      </testsuite>
      <testcase name="testShared" class="Shop\ChildTest" classname="Shop.ChildTest" file="/builds/acme/shop/php/ChildTest.php" line="1" assertions="1" time="0.202026"/>
    </testsuite>
    <testsuite name="Shop\EmptyTest" file="/builds/acme/shop/php/EmptyTest.php" tests="1" assertions="0" errors="0" warnings="1" failures="0" skipped="0" time="0.001328">
      <testcase name="Warning" assertions="0" time="0.001328">
        <warning type="PHPUnit\Framework\Warning">Warning
No tests found in class "Shop\EmptyTest".</warning>
      </testcase>
    </testsuite>
  </testsuite>
</testsuites>
