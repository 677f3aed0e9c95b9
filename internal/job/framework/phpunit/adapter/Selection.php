<?php

declare(strict_types=1);

namespace Ptb;

/** Finds the files that a plain run would load, without loading them, and keeps those of the batch. */
final class Selection
{
    /** @var Account */
    private $account;

    public function __construct(Account $account)
    {
        $this->account = $account;
    }

    /**
     * Selects by the configuration's test suites. The result has the same keys.
     *
     * @param array<int, object> $suites PHPUnit's description of each <testsuite> that is to run
     * @return array<int, array<string, list<string>>> for each suite, the groups that it gives each of its files
     */
    public function ofSuites(array $suites): array
    {
        $selected = array_map([$this, 'filesOfSuite'], $suites);
        $this->account->select(array_merge([], ...array_map('array_keys', $selected)));
        return array_map([$this, 'inBatch'], $selected);
    }

    /**
     * Selects by the command's paths, which PHPUnit takes in place of the test suites. With none, it takes the whole batch.
     *
     * @param list<string> $paths
     * @param list<string> $suffixes
     * @return array<string, list<string>> the files, without groups
     */
    public function ofPaths(array $paths, array $suffixes): array
    {
        $files = $paths ? [] : $this->account->batch();
        foreach ($paths as $path) {
            $path = $this->existing($path);
            array_push($files, ...(is_dir($path) ? self::search($path, $suffixes, '', []) : [$path]));
        }
        $this->account->select($files);
        return $this->inBatch(array_fill_keys($files, []));
    }

    /** @return array<string, list<string>> */
    private function filesOfSuite(object $suite): array
    {
        $exclude = $files = [];
        foreach ($suite->exclude() as $excluded) {
            $exclude[] = $excluded->path();
        }
        foreach (array_filter($suite->directories()->asArray(), [self::class, 'suitsThisPhp']) as $folder) {
            if (strpos($folder->path(), '*') === false) {
                $this->existing($folder->path());
            }
            $found = self::search($folder->path(), $folder->suffix(), $folder->prefix(), $exclude);
            $files += array_fill_keys($found, self::groups($folder));
        }
        foreach (array_filter($suite->files()->asArray(), [self::class, 'suitsThisPhp']) as $file) {
            $files += [$this->existing($file->path()) => self::groups($file)];
        }
        return $files;
    }

    /**
     * @param array<string, list<string>> $files
     * @return array<string, list<string>>
     */
    private function inBatch(array $files): array
    {
        return array_intersect_key($files, array_flip($this->account->batch()));
    }

    private function existing(string $path): string
    {
        if (!file_exists($path)) {
            $this->account->refuse("PHPUnit is told to find tests at $path, which doesn't exist; correct its configuration or the command");
        }
        return realpath($path);
    }

    /**
     * @param string|list<string> $suffixes
     * @param list<string> $exclude
     * @return list<string>
     */
    private static function search(string $folder, $suffixes, string $prefix, array $exclude): array
    {
        $finder = 'SebastianBergmann\FileIterator\Facade';
        if (!class_exists($finder)) { // the PHAR has its libraries in a namespace of its own
            $finder = class_exists("PHPUnitPHAR\\$finder") ? "PHPUnitPHAR\\$finder" : "PHPUnit\\$finder";
        }
        return array_map('realpath', (new $finder())->getFilesAsArray($folder, $suffixes, $prefix, $exclude));
    }

    private static function suitsThisPhp(object $entry): bool
    {
        return version_compare(PHP_VERSION, $entry->phpVersion(), $entry->phpVersionOperator()->asString());
    }

    /** @return list<string> */
    private static function groups(object $entry): array
    {
        return method_exists($entry, 'groups') ? $entry->groups() : [];
    }
}
