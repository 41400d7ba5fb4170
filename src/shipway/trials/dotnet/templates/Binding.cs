// Binds every P/Invoke of the assemblies that the arguments name, without calling any.
// The first argument is a file, to which one line of JSON is added for each assembly and each P/Invoke.
using System.Diagnostics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.Json;

const BindingFlags Every = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.DeclaredOnly;
using var results = new StreamWriter(args[0]) { AutoFlush = true };
foreach (var name in args[1..])
{
    var assembly = Assembly.Load(new AssemblyName { Name = name });
    var imports = TypesOf(assembly).SelectMany(type => type.GetMethods(Every))
        .Where(method => method.Attributes.HasFlag(MethodAttributes.PinvokeImpl)).ToList();
    var before = LoadedLibraries();
    Attempt(() => RuntimeHelpers.RunModuleConstructor(assembly.ManifestModule.ModuleHandle));
    // Wrappers install their resolvers in static constructors, often in that of an enclosing class.
    foreach (var type in imports.Select(method => method.DeclaringType).Distinct())
        for (var owner = type; owner != null; owner = owner.DeclaringType)
            Attempt(() => RuntimeHelpers.RunClassConstructor(owner.TypeHandle));
    // An assembly can have only one resolver, so a second is refused.
    var hasResolver = Attempt(() => NativeLibrary.SetDllImportResolver(assembly, (_, _, _) => IntPtr.Zero)) != null;
    var loader_ran = hasResolver || LoadedLibraries().Except(before).Any();
    results.WriteLine(JsonSerializer.Serialize(new { assembly = name, loader_ran }));
    foreach (var method in imports)
    {
        var import = method.GetCustomAttribute<DllImportAttribute>();
        var error = Attempt(() => Marshal.Prelink(method))?.GetBaseException();
        results.WriteLine(JsonSerializer.Serialize(new
        {
            assembly = name,
            method = $"{method.DeclaringType.FullName}.{method.Name}",
            module = import.Value,
            entry_point = import.EntryPoint ?? method.Name,
            error = error?.GetType().Name,
            words = error?.Message,
        }));
    }
}

// These are the packages' native libraries that the process has loaded so far.
static List<string> LoadedLibraries() => Process.GetCurrentProcess().Modules.Cast<ProcessModule>()
    .Select(module => module.FileName)
    .Where(file => file.StartsWith(AppContext.BaseDirectory, StringComparison.OrdinalIgnoreCase))
    .Except(AppDomain.CurrentDomain.GetAssemblies().Select(loaded => loaded.Location)).ToList();

static Exception Attempt(Action action)
{
    try { action(); return null; }
    catch (Exception error) { return error; }
}

static IEnumerable<Type> TypesOf(Assembly assembly)
{
    try { return assembly.GetTypes(); }
    catch (ReflectionTypeLoadException error) { return error.Types.Where(type => type != null); }
}
